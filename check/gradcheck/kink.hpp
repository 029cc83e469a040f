#pragma once

// The second stage: whether the gradient at the inputs is a convex combination of the confirmed gradients nearby.

#include <subgrad/check/gradcheck/nearby.hpp>

namespace subgrad::detail::checker {

/// Whether the row is smooth at the inputs, with its gradient as the derivative.
bool is_smooth(Neighbourhood& nearby, NearbyGradients& samples);

struct HullSearch {
  enum class Outcome : uint8_t { inside, outside, given_up };

  Outcome outcome;
  /// The nearest combination found.
  Reals nearest;
};

/// Probes further pieces until a combination is found or none comes closer. For a row of several outputs, `witness`
/// weighs the same outputs otherwise; the same combination must give its gradient too, and so that of each output.
HullSearch search_hull(Neighbourhood& nearby, NearbyGradients& samples, const NearbyGradients* witness = nullptr);

/// Whether a gradient lies outside the hull, whose `nearest` point was found, only because the function is steep:
/// closer to the inputs than the pieces lie there are gradients like it, and the function's values bear them out.
bool is_steep_within(Subject& subject, const NearbyGradients& samples, const Reals& nearest);

}  // namespace subgrad::detail::checker
