#pragma once

// Takes every output of a function through the stages, and settles on one verdict.

#include <subgrad/check/gradcheck/subject.hpp>

namespace subgrad::detail::checker {

enum class Stages : uint8_t {
  all,
  without_ops,  ///< for a single op, which cannot be taken apart any further
  nearby,       ///< leaves out the kinks, so only a failure means anything
};

GradcheckReport examine(const Problem& problem, Stages stages = Stages::all);

/// Throws `Stop` unless the results of two calls with the same inputs agree.
void require_repeatable(const Tensors& first, const Tensors& second);

}  // namespace subgrad::detail::checker
