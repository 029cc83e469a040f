#pragma once

// Linear maps that act on each axis alone, by weights that depend only on its size. Interpolation, padding and pools of
// means are all such maps.

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/tensor.hpp>

#include <functional>
#include <vector>

namespace subgrad::detail {

/// Adds `weight` times the old element at `place` to a new element.
using AddTap = FunctionRef<void(int64_t place, double weight)>;

struct AxisMap {
  size_t axis;
  /// The size of that axis in the result.
  int64_t size;
  /// Gives the taps of the new element at `position`. The gradient calls it again, so it captures by value.
  std::function<void(int64_t position, AddTap add)> taps;
};

/// The means of `size` windows that cover the axis. Window i of an axis of n runs from floor(i * n / size) to short of
/// ceil((i + 1) * n / size).
AxisMap area_map(const Shape& shape, size_t axis, int64_t size);

/// That of `interpolate` with `antialias`, from one size above 0 to another.
AxisMap antialiased_map(size_t axis, int64_t from, int64_t to, bool is_cubic);

/// Floating `x` under maps of different axes, recorded under `name` and rounded once. A tap of weight 0 is not read.
/// The result is channels-last if `x` is.
Tensor resample(const char* name, const Tensor& x, const std::vector<AxisMap>& maps);

/// A copy of `x`, of any dtype, in which the new element at a position is the old one at `place_of(position)`.
struct AxisPicks {
  size_t axis;
  int64_t size;
  std::function<int64_t(int64_t position)> place_of;
};
Tensor pick(const char* name, const Tensor& x, const std::vector<AxisPicks>& picks);

}  // namespace subgrad::detail
