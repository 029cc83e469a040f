#include <subgrad/core/launch.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/minimum.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/reduce/scan.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>

#include <limits>

namespace subgrad::detail {

using kernels::Fold;

Scalar identity_of(Fold fold, DType dtype) {
  if (fold == Fold::sum) return 0;
  return visit_dtype(dtype, [&]<class T>(T) -> Scalar {
    if constexpr (std::is_integral_v<T>) {
      return fold == Fold::min ? std::numeric_limits<T>::max() : std::numeric_limits<T>::min();
    } else {
      return (fold == Fold::min ? 1 : -1) * std::numeric_limits<double>::infinity();
    }
  });
}

Tensor run_reduce(const kernels::Reduce& how, const Tensor& x, bool keepdims, DType dtype, const Tensor& workspace) {
  const Shape shape = reduced_shape(x.shape(), how.axes, keepdims);
  if (x.numel() == 0) {
    return filled(shape, how.divisor == 0 ? std::numeric_limits<double>::quiet_NaN() : identity_of(how.fold, dtype),
                  dtype);
  }
  Tensor result = uninitialized(shape, dtype);
  launch(how, {result, workspace}, {x});
  return result;
}

Tensor with_kept_axes(const Tensor& reduced, const Shape& input, AxisSet axes) {
  return reduced.shape().size() == input.size() ? reduced : reshape(reduced, reduced_shape(input, axes, true));
}

DType sum_dtype(const Tensor& x, std::optional<DType> asked) {
  return asked.value_or(is_floating(x.dtype()) ? x.dtype() : compute_dtype(x.dtype()));
}

Tensor cast_for_kernel(const Tensor& x, DType dtype) {
  // The kernels convert to the compute dtype as they read, so only a narrower one takes a copy.
  return x.dtype() == dtype || dtype == compute_dtype(dtype) ? x : copy_of(x, dtype);
}

Tensor given_to(const Tensor& hits, const Tensor& g, AxisSet axes, Ties ties) {
  if (ties != Ties::split) return where(ties == Ties::all ? hits : winner_among(hits, axes, ties), g, 0);
  // Divided in float32 or wider, since a half type cannot hold every count.
  const Tensor count = maximum(sum(hits, axes.list(), {.keepdims = true, .dtype = DType::int64}), 1);
  return where(hits, cast(cast(g, compute_dtype(g.dtype())) / count, g.dtype()), 0);
}

Tensor winner_among(const Tensor& hits, AxisSet axes, Ties ties) {
  const MergedAxes merged(hits.shape(), axes);
  const Tensor is_beaten = cummax(merged.merge(hits), 1, {.exclusive = true, .reverse = ties == Ties::last});
  return hits > merged.restore(is_beaten);
}

MergedAxes::MergedAxes(const Shape& shape, AxisSet axes) {
  const size_t split = axes.empty() ? 0 : static_cast<size_t>(axes.list().back());
  for (size_t part = 0; part < 3; ++part) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (part != (axes.has(axis) ? 1U : axis < split ? 0U : 2U)) continue;
      order_.push_back(static_cast<int64_t>(axis));
      permuted_.push_back(shape[axis]);
      merged_[part] *= shape[axis];
    }
  }
}

Tensor MergedAxes::merge(const Tensor& x) const { return reshape(permute(x, order_), merged_); }

Tensor MergedAxes::restore(const Tensor& x) const {
  Ints inverse = order_;
  for (size_t axis = 0; axis < order_.size(); ++axis) inverse[order_[axis]] = static_cast<int64_t>(axis);
  return permute(reshape(x, permuted_), inverse);
}

}  // namespace subgrad::detail
