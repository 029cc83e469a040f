#pragma once

// Turns a mismatch into a report: one entry of the Jacobian, both its values, and the likely cause.

#include <subgrad/check/gradcheck/point.hpp>

namespace subgrad::detail::checker {

/// For a row whose gradient at `point` contradicts its slope, at `step`, along the inputs in `range`.
GradcheckReport wrong_gradient_report(Subject& subject, Point& point, const Row& row, Range range, double step);

/// An output whose gradient at a kink was not found among the convex combinations of the gradients nearby.
struct Miss {
  size_t output;
  Reals gradient;
  Reals nearest;
  /// The gradients of some of the smooth pieces.
  std::vector<Reals> pieces;
};

GradcheckReport missed_hull_report(const Subject& subject, const Miss& miss);

}  // namespace subgrad::detail::checker
