#pragma once

// Turns a contradiction along a probe into a report about one entry of the Jacobian.

#include <subgrad/check/gradcheck/narrow/trial.hpp>

namespace subgrad::detail::checker {

/// The verdict is `not_a_subgradient` if the probe kept ties and the gradient is right once they are broken. Otherwise
/// it is `wrong_gradient`.
GradcheckReport explain(const Grid& grid, const Contradiction& found);

}  // namespace subgrad::detail::checker
