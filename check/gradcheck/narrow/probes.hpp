#pragma once

// The probes of a narrow check.

#include <subgrad/check/gradcheck/narrow/segment.hpp>

namespace subgrad::detail::checker {

/// The inputs that a probe moves, and the outputs that it weighs.
struct Part {
  Range inputs;
  Range outputs;
};

/// How far a probe moves each element: `step` times its unit.
struct Reach {
  double step;
  Scaling scaling;
};

/// Which way each element goes.
enum class Heading : uint8_t {
  uphill,   ///< with the sign of its gradient, so that the changes of a long sum add up
  up,       ///< all the same way, which keeps most maxima where they are
  outward,  ///< away from zero, so that one of the two sides stays within most domains
};

/// A probe whose change is as large as can be beside its rounding. It shows a factor that is common to the gradient.
Probe aligned_probe(const Grid& grid, Part part, Reach reach, Heading heading);

/// A probe with random signs and weights, which shows an error of any pattern.
Probe random_probe(const Grid& grid, Part part, Reach reach);
/// The same for a function whose domain ends close by: a random half of the elements go the way that they do in `safe`.
Probe thinned_probe(const Grid& grid, Part part, const Probe& safe);

/// Probes that move equal elements as one. The function is smooth along such a path, so every subgradient must give its
/// slope. `kinked` says which elements are known to lie at a kink. There are none if no elements are equal or zero.
std::vector<Probe> tie_probes(const Grid& grid, Reach reach, const std::vector<bool>& kinked);

}  // namespace subgrad::detail::checker
