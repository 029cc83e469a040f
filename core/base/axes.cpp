#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/fail.hpp>

namespace subgrad::detail {

Ints AxisSet::list() const {
  Ints axes;
  for (size_t axis = 0; bits_ >> axis != 0; ++axis) {
    if (has(axis)) axes.push_back(static_cast<int64_t>(axis));
  }
  return axes;
}

size_t checked_axis(int64_t axis, const Shape& shape, int64_t added) {
  const int64_t rank = std::ssize(shape) + added;
  if (rank == 0) fail<AxisError>("axis ", axis, " is out of range for shape []; a scalar has no axes");
  if (axis < -rank || axis >= rank) {
    fail<AxisError>("axis ", axis, " is out of range for shape ", shape, "; use ", -rank, " to ", rank - 1);
  }
  return static_cast<size_t>(axis < 0 ? axis + rank : axis);
}

AxisSet checked_axes(const Axes& axes, const Shape& shape) {
  AxisSet set;
  for (size_t axis = 0; axes.all() && axis < shape.size(); ++axis) set.add(axis);
  for (const int64_t given : axes.list()) {
    const size_t axis = checked_axis(given, shape);
    if (set.has(axis)) fail<AxisError>("axis ", axis, " of shape ", shape, " is repeated in ", axes.list());
    set.add(axis);
  }
  return set;
}

Shape reduced_shape(const Shape& shape, AxisSet axes, bool keepdims) {
  Shape result;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!axes.has(axis) || keepdims) result.push_back(axes.has(axis) ? 1 : shape[axis]);
  }
  return result;
}

int64_t reduced_count(const Shape& shape, AxisSet axes) {
  int64_t count = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) count *= axes.has(axis) ? shape[axis] : 1;
  return count;
}

Ints index_at(int64_t flat, const Shape& shape) {
  Ints index = shape;
  for (size_t axis = shape.size(); axis-- > 0; flat /= shape[axis]) index[axis] = flat % shape[axis];
  return index;
}

AroundAxis around_axis(const Shape& shape, size_t axis) {
  AroundAxis split{1, shape[axis], 1};
  for (size_t i = 0; i < axis; ++i) split.outer *= shape[i];
  for (size_t i = axis + 1; i < shape.size(); ++i) split.inner *= shape[i];
  return split;
}

}  // namespace subgrad::detail
