#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/ops/reduce/statistics.hpp>
#include <subgrad/train/optim/vector_norms.hpp>

#include <cmath>

namespace subgrad::detail {

Tensor inner_product(const Tensor& a, const Tensor& b) {
  const ComposedOp unobserved("inner_product", {a, b});
  const NoGrad unrecorded;
  if (!supports(kernels::Dot{})) return sum(cast(a, DType::float64) * b);
  Tensor product = uninitialized({}, DType::float64);
  const DType compute = compute_dtype(a.dtype());
  launch(kernels::Dot{}, {product}, {dense(a, compute), dense(b, compute)});
  return product;
}

Tensor vector_norm(const Tensor& x, double p) {
  const ComposedOp unobserved("vector_norm", {x});
  if (x.numel() == 0) return filled({}, 0, DType::float64);
  // The usual order is computed in float64, which holds the norm of any float32 tensor.
  if (p == 2 && x.dtype() != DType::float64) return sqrt(inner_product(x, x));
  return dense(norm(dense(alias_of(x), compute_dtype(x.dtype())), all_axes, {.p = p}), DType::float64);
}

}  // namespace subgrad::detail
