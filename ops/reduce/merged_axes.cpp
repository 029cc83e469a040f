#include <subgrad/ops/reduce/merged_axes.hpp>
#include <subgrad/ops/shape/views.hpp>

namespace subgrad::detail {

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
