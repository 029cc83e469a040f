#pragma once

#include <subgrad/core/base/shape.hpp>

#include <cstdint>
#include <initializer_list>
#include <type_traits>
#include <vector>

namespace subgrad {

struct AllAxes {};
inline constexpr AllAxes all_axes;

/// One axis, a list of axes, or `all_axes`. Negative axes count from the end. `{}` is the empty list.
class Axes {
 public:
  Axes(AllAxes /*all*/) : all_(true) {}
  template <class T>
  requires(std::is_integral_v<T> && !std::is_same_v<T, bool>) Axes(T axis) : list_{static_cast<int64_t>(axis)} {}
  Axes(std::initializer_list<int64_t> axes) : list_(axes) {}
  Axes(const std::vector<int64_t>& axes) : list_(axes) {}
  Axes(Ints axes) : list_(std::move(axes)) {}

  bool all() const { return all_; }
  const Ints& list() const { return list_; }

 private:
  Ints list_;
  bool all_ = false;
};

namespace detail {

/// Axes that were checked against a shape.
class AxisSet {
 public:
  bool has(size_t axis) const { return (bits_ >> axis & 1U) != 0; }
  void add(size_t axis) { bits_ |= uint64_t{1} << axis; }
  bool empty() const { return bits_ == 0; }
  /// The members in ascending order.
  Ints list() const;

 private:
  uint64_t bits_ = 0;
};

inline AxisSet only_axis(size_t axis) {
  AxisSet axes;
  axes.add(axis);
  return axes;
}

/// `axis` counted from the front, or an `AxisError`. `added` is the number of axes that the op is about to insert.
size_t checked_axis(int64_t axis, const Shape& shape, int64_t added = 0);
/// Likewise for a list, in which a repeat is an `AxisError` too.
AxisSet checked_axes(const Axes& axes, const Shape& shape);

/// The shape of a reduction's result.
Shape reduced_shape(const Shape& shape, AxisSet axes, bool keepdims);
/// How many elements a reduction folds into each result.
int64_t reduced_count(const Shape& shape, AxisSet axes);

/// The index along each axis of the element that is at `flat` in row-major order.
Ints index_at(int64_t flat, const Shape& shape);

/// A row-major tensor seen as three axes: those before one axis, that axis, and those after it.
struct AroundAxis {
  int64_t outer;
  int64_t size;
  int64_t inner;
};
AroundAxis around_axis(const Shape& shape, size_t axis);

}  // namespace detail
}  // namespace subgrad
