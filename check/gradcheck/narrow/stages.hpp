#pragma once

// Takes a function that computes in float32 or a half float to a verdict.

#include <subgrad/check/gradcheck/examine.hpp>

namespace subgrad::detail::checker {

/// The subject's problem must be narrow. Throws `Stop` for a failure, and for some verdicts that are undecided.
GradcheckReport examine_narrow(Subject& subject, Stages stages);

}  // namespace subgrad::detail::checker
