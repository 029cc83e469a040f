#pragma once

#include <subgrad/core/base/shape.hpp>

#include <optional>

namespace subgrad::detail {

/// Where each element of a tensor lies, counted in elements from its first one.
class Layout {
 public:
  /// Row-major, without gaps.
  explicit Layout(const Shape& shape);
  Layout(Shape shape, Strides strides);

  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  size_t rank() const { return shape_.size(); }
  int64_t numel() const { return numel_; }
  bool is_contiguous() const { return contiguous_; }

  /// The same elements under another shape of the same size, unless that takes a copy.
  std::optional<Layout> reshaped(const Shape& shape) const;
  /// The elements repeated to `shape`, or a `ShapeError`.
  Layout broadcast(const Shape& shape) const;
  /// The first `size` elements along `axis`.
  Layout narrowed(size_t axis, int64_t size) const;

 private:
  Shape shape_;
  Strides strides_;
  int64_t numel_;
  bool contiguous_ = true;
};

}  // namespace subgrad::detail
