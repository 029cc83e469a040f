#include <subgrad/core/kernels/cpu/linalg/dot.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/reduce/statistics.hpp>
#include <subgrad/train/optim/vector_norms.hpp>

#include <cmath>

namespace subgrad::detail {

double inner_product(const Tensor& a, const Tensor& b) {
  const DType compute = compute_dtype(a.dtype());
  return kernels::dot(array_of(dense(a, compute)), array_of(dense(b, compute)));
}

double vector_norm(const Tensor& x, double p) {
  if (x.numel() == 0) return 0;
  // The usual order is returned in float64, which holds the norm of any float32 tensor.
  if (p == 2) return std::sqrt(inner_product(x, x));
  return norm(dense(alias_of(x), compute_dtype(x.dtype())), all_axes, {.p = p}).item<double>();
}

}  // namespace subgrad::detail
