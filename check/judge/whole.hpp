#pragma once

#include <subgrad/check/judge/judge.hpp>

namespace subgrad::detail {

/// For a program whose steps are all right: the fault that it has as a whole, as from fusing steps or from adding up
/// their gradients. `answer` has its final results and gradients, and `traced` all its values, from another run.
/// Only a gross error counts, and only in a program that rounding cannot move by as much.
std::optional<Remark> judge_whole(const HeldCase& test, const Evaluation& own, const Answer& answer,
                                  const Answer& traced);

}  // namespace subgrad::detail
