#pragma once

// The smaller cases that can be made of a case. Whether one still fails is for the shrinker to find out.

#include <subgrad/check/cases/held_case.hpp>

namespace subgrad::detail {

/// Only the steps that are `kept`. What the others gave them in `run` becomes inputs, and the gradients that came back
/// from the others become upstream gradients. Nothing if they need a value that `run` did not get to.
std::optional<HeldCase> with_steps(const HeldCase& test, const Evaluation& run, const std::vector<bool>& kept);

struct InputAxis {
  std::string input;
  size_t axis;
};

/// The same indices left out along several axes of one size.
struct Narrowing {
  std::vector<InputAxis> axes;
  int64_t size;
  /// The first index that goes, and the one past the last.
  int64_t start;
  int64_t stop;
};

/// With those axes narrowed, and the upstream gradients to match. Where that makes a step throw, its indices and its
/// `shape` follow too.
HeldCase narrowed(const HeldCase& test, const Narrowing& narrowing, const CaseLimits& limits);

}  // namespace subgrad::detail
