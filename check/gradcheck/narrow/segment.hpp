#pragma once

// Rounding in a narrow float calls for steps so wide that the slope changes along them. So the change of a weighted sum
// of the outputs is held against the integral of its gradient, which it must equal across curves and kinks alike.

#include <subgrad/check/gradcheck/narrow/grid.hpp>

namespace subgrad::detail::checker {

/// A way to move the inputs and to weigh the outputs. Many segments are drawn from it, which all round differently.
struct Probe {
  /// About how far each element goes, with its sign.
  Reals move;
  Reals weights;
  /// `move` as a share of each element's unit.
  double step;
  /// Whether the weights follow the signs of the outputs' changes, so that those add up. If not, they are random.
  bool is_aligned;
  /// If not empty, each element goes exactly as far as the one named here, so that ties stay ties.
  std::vector<size_t> leaders = {};
  /// Whether all elements go the same share of their moves, so that they keep their order.
  bool is_rigid = false;
};

/// A stretch of a ray from the inputs. It crosses none of the kinks that the inputs lie on.
struct Path {
  Reals start;
  Reals end;
  Reals weights;
  /// 1 if it follows the probe's move, and -1 if it goes the opposite way.
  int side;
};

/// The path starts within half a move of the inputs or, if `far`, within three moves or 3% of a unit.
Path draw_path(const Grid& grid, const Probe& probe, int side, bool far = false);

/// What one path showed. Changes have the sign that they would have along the probe's move.
struct Segment {
  int side;
  /// The integral of the gradient, and the change of the values.
  double claimed = 0;
  double measured = 0;
  /// The random error that rounding the outputs must cause.
  double noise = 0;
  /// The error that a right kernel may have at every segment alike.
  double allowance = 0;
  /// How far the claimed slope is from a straight line.
  double bend = 0;
  /// What rounding would hide of the change, if the kernel takes it as a small difference of numbers near 1.
  double hidden = 0;
  /// The most that rounding inside the kernel could cause, if it went the same way for every output.
  double worst_rounding = 0;

  // Only `measure_closely` gives these.
  /// Whether the values are too ragged to have a slope.
  bool is_ragged = false;
  /// The weighted total of the outputs' jumps.
  double jumps = 0;
  /// The elements whose gradient changes abruptly on the way.
  std::vector<size_t> abrupt = {};

  double error() const { return claimed - measured; }
};

/// Takes three calls and three gradients. It trusts Simpson's rule, so a mismatch is only a suspicion.
Segment measure(const Grid& grid, const Probe& probe, const Path& path);
/// Takes ten calls and nine gradients, and adds to the allowance what kinks and jumps on the path can explain.
Segment measure_closely(const Grid& grid, const Probe& probe, const Path& path);

}  // namespace subgrad::detail::checker
