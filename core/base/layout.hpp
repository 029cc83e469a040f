#pragma once

#include <subgrad/core/base/shape.hpp>

#include <optional>
#include <utility>

namespace subgrad::detail {

/// Where each element of a tensor lies, counted in elements from its first one.
class Layout {
 public:
  /// Row-major, without gaps.
  explicit Layout(const Shape& shape);
  Layout(Shape shape, Strides strides);
  /// As the first, for a shape that has been checked and has `count` elements.
  static Layout row_major(const Shape& shape, int64_t count) { return {shape, count, RowMajor{}}; }
  /// [batch, channels, rows, cols] without gaps, with the channels of a pixel side by side.
  static Layout channels_last(const Shape& shape);

  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  size_t rank() const { return shape_.size(); }
  int64_t numel() const { return numel_; }
  bool is_contiguous() const { return contiguous_; }
  /// Whether `channels_last` made it. Ops hand on only such a layout, so a view that merely has the same strides still
  /// gives row-major results.
  bool is_channels_last() const { return channels_last_; }
  /// Whether it is one of those two.
  bool is_dense() const { return contiguous_ || channels_last_; }

  /// The same elements under another shape of the same size, unless that takes a copy.
  std::optional<Layout> reshaped(const Shape& shape) const;
  /// The elements repeated to `shape`, or a `ShapeError`.
  Layout broadcast(const Shape& shape) const;
  /// The first `size` elements along `axis`.
  Layout narrowed(size_t axis, int64_t size) const;
  /// The elements that are really stored: each broadcast axis cut to size 1.
  Layout without_repeats() const;
  /// How many those are.
  int64_t stored_numel() const;
  /// The lowest offset of an element, and one past the highest. Both are 0 if there is no element.
  std::pair<int64_t, int64_t> span() const;

 private:
  struct RowMajor {};
  [[gnu::always_inline]] Layout(const Shape& shape, int64_t count, RowMajor /*tag*/)
      : shape_(shape), strides_(shape), numel_(count) {
    int64_t step = 1;
    int64_t* const strides = strides_.data();
    for (size_t axis = rank(); axis-- > 0;) {
      const int64_t size = std::exchange(strides[axis], step);
      step *= size > 0 ? size : 1;
    }
  }

  Shape shape_;
  Strides strides_;
  int64_t numel_;
  bool contiguous_ = true;
  bool channels_last_ = false;
};

}  // namespace subgrad::detail
