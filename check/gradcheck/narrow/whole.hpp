#pragma once

// A function that holds a narrow kernel among other ops. The whole is too noisy to show a small error in one of them,
// or one wrong tie, so each op is checked alone as well.

#include <subgrad/check/gradcheck/subject.hpp>

namespace subgrad::detail::checker {

/// The problem must be narrow. A failure names the op at fault, if there is one.
GradcheckReport examine_with_ops(const Problem& problem);

/// Whether differences in float64 could pass a narrow problem too: its gradient is zero, or little of it is rounded.
bool may_pass_in_float64(const Problem& problem);

}  // namespace subgrad::detail::checker
