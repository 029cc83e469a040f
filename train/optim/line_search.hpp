#pragma once

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// A function at one point of a line.
struct LinePoint {
  double distance;
  double value;
  /// The derivative along the line.
  double slope;
  /// The search only carries it along.
  Tensor gradient = {};
};

/// Looks for a point that meets the strong Wolfe conditions, from `start`, whose distance is 0 and whose slope is
/// negative. It tries the distance `first` first, and takes a point that is not finite to be too far. After 25 tries,
/// or once the range is no wider than `resolution`, it gives the lowest point with a sufficient decrease, or `start`.
LinePoint wolfe_search(FunctionRef<LinePoint(double distance)> probe, const LinePoint& start, double first,
                       double resolution);

}  // namespace subgrad::detail
