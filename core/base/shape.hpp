#pragma once

#include <subgrad/core/base/small_vector.hpp>

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <vector>

namespace subgrad {

inline constexpr int64_t max_rank = 32;

/// A short list of integers, one for each axis, with the interface of a vector.
class Ints : public detail::SmallVector<int64_t, 5> {
 public:
  Ints() = default;
  Ints(std::initializer_list<int64_t> values) : SmallVector(values) {}
  Ints(const std::vector<int64_t>& values) : SmallVector(std::span(values)) {}
  explicit Ints(std::span<const int64_t> values) : SmallVector(values) {}

  /// A list that holds `value` `count` times.
  static Ints filled(size_t count, int64_t value) { return {count, value, Filled{}}; }

  std::vector<int64_t> to_vector() const { return {begin(), end()}; }

  friend bool operator==(const Ints& a, const Ints& b) {
    return static_cast<const SmallVector&>(a) == static_cast<const SmallVector&>(b);
  }

 private:
  struct Filled {};
  Ints(size_t count, int64_t value, Filled /*tag*/) : SmallVector(count, value) {}
};

/// The size of each axis. `{}` is the shape of a scalar.
using Shape = Ints;
/// The step along each axis, in elements. A step may be zero or negative.
using Strides = Ints;

/// Prints as `[3, 2, 2]`.
std::ostream& operator<<(std::ostream& out, const Ints& values);

/// The number of elements. A negative size, a rank above `max_rank` or an overflow is a `ShapeError`.
int64_t numel(const Shape& shape);

/// The shape that both broadcast to, as in NumPy, or a `ShapeError`.
Shape broadcast_shapes(const Shape& a, const Shape& b);

}  // namespace subgrad
