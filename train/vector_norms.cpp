#include <subgrad/core/kernels/dot.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/arithmetic.hpp>
#include <subgrad/ops/extremes.hpp>
#include <subgrad/ops/piecewise.hpp>
#include <subgrad/ops/power.hpp>
#include <subgrad/ops/reduce.hpp>
#include <subgrad/train/vector_norms.hpp>

#include <cmath>

namespace subgrad::detail {

double inner_product(const Tensor& a, const Tensor& b) {
  const DType compute = compute_dtype(a.dtype());
  return kernels::dot(array_of(dense(a, compute)), array_of(dense(b, compute)));
}

double vector_norm(const Tensor& x, double p) {
  if (x.numel() == 0) return 0;
  if (p == 2) return std::sqrt(inner_product(x, x));
  const Tensor magnitudes = abs(dense(alias_of(x), compute_dtype(x.dtype())));
  if (p == 1) return sum(magnitudes).item<double>();
  const auto largest = reduce_max(magnitudes).item<double>();
  if (std::isinf(p) || !std::isnormal(largest)) return largest;
  // Scaled by the largest, no power overflows.
  return largest * std::pow(sum(pow(magnitudes / largest, p)).item<double>(), 1 / p);
}

}  // namespace subgrad::detail
