#pragma once

// Two estimates of the rounding error in a function's values. Each sees what the other can miss.

#include <subgrad/check/gradcheck/subject.hpp>

namespace subgrad::detail::checker {

/// The scatter of each output about a smooth curve, sampled at about `step` along the ray `direction` from `radius`
/// on. A ray from the inputs crosses none of their ties, so no kink there passes for noise.
Reals measured_noise(Subject& subject, RealSpan direction, double radius, double step);

/// Whether the slope that the row's gradient claims swings enough along that ray to cause such a `scatter`. That of a
/// steep function does, and that of a rounded one does not.
bool slope_explains(double scatter, Subject& subject, const Row& row, RealSpan direction, double radius, double step);

/// The rounding of each op's result at `offset`, carried to the row by its gradient. It shows the error of a function
/// that looks flat because rounding swallows every step, as `(1e12 + x) - 1e12` does.
double carried_noise(Subject& subject, RealSpan offset, const Row& row);

}  // namespace subgrad::detail::checker
