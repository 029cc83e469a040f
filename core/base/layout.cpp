#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/layout.hpp>

#include <algorithm>

namespace subgrad::detail {

Layout::Layout(const Shape& shape) : Layout(shape, subgrad::numel(shape), RowMajor{}) {}

Layout::Layout(Shape shape, Strides strides)
    : shape_(std::move(shape)), strides_(std::move(strides)), numel_(subgrad::numel(shape_)) {
  int64_t step = 1;
  for (size_t axis = rank(); numel_ > 0 && axis-- > 0;) {
    contiguous_ = contiguous_ && (shape_[axis] == 1 || strides_[axis] == step);
    step *= shape_[axis];
  }
}

Layout Layout::channels_last(const Shape& shape) {
  const Strides steps = Layout({shape[0], shape[2], shape[3], shape[1]}).strides();
  Layout layout(shape, {steps[0], steps[3], steps[1], steps[2]});
  layout.channels_last_ = true;
  return layout;
}

std::optional<Layout> Layout::reshaped(const Shape& shape) const {
  if (contiguous_) return Layout(shape);
  // From the back, each new axis takes its elements from a run of old axes that step evenly through memory.
  Strides strides = shape;
  size_t next = rank();
  int64_t run = 1;
  int64_t step = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    while (run % shape[axis] != 0) {
      --next;
      if (shape_[next] == 1) continue;
      if (run == 1) step = strides_[next];
      if (strides_[next] != step * run) return std::nullopt;
      run *= shape_[next];
    }
    strides[axis] = step;
    step *= shape[axis];
    run /= shape[axis];
  }
  return Layout(shape, std::move(strides));
}

Layout Layout::broadcast(const Shape& shape) const {
  if (shape.size() < rank()) fail<ShapeError>("shape ", shape_, " does not broadcast to the lower rank of ", shape);
  Strides strides = Strides::filled(shape.size(), 0);
  const size_t lead = shape.size() - rank();
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (shape_[axis] == shape[lead + axis]) {
      strides[lead + axis] = strides_[axis];
    } else if (shape_[axis] != 1) {
      fail<ShapeError>("shape ", shape_, " does not broadcast to ", shape, ": only a size of 1 can be repeated");
    }
  }
  return {shape, std::move(strides)};
}

Layout Layout::narrowed(size_t axis, int64_t size) const {
  Shape shape = shape_;
  shape[axis] = size;
  return {std::move(shape), strides_};
}

Layout Layout::without_repeats() const {
  Shape shape = shape_;
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (strides_[axis] == 0) shape[axis] = std::min<int64_t>(shape[axis], 1);
  }
  return {std::move(shape), strides_};
}

int64_t Layout::stored_numel() const {
  int64_t count = numel_ > 0 ? 1 : 0;
  for (size_t axis = 0; axis < rank(); ++axis) count *= strides_[axis] != 0 ? shape_[axis] : 1;
  return count;
}

std::pair<int64_t, int64_t> Layout::span() const {
  if (numel_ == 0) return {0, 0};
  int64_t begin = 0;
  int64_t end = 1;
  for (size_t axis = 0; axis < rank(); ++axis)
    (strides_[axis] < 0 ? begin : end) += (shape_[axis] - 1) * strides_[axis];
  return {begin, end};
}

}  // namespace subgrad::detail
