#pragma once

#include <subgrad/check/judge/judge.hpp>

namespace subgrad::detail {

/// Holds what an engine gives for a whole program against what it gives step by step, which has been judged. They can
/// differ by fusing steps, or by adding up their gradients wrongly. Only a gross error counts, and only in an element
/// that rounding cannot move as far. Beside NaNs or numbers near the ends of the range, the remark is `unchecked`.
std::optional<Remark> judge_whole(const HeldCase& test, const Evaluation& own, const Answer& whole,
                                  const Answer& stepwise);

}  // namespace subgrad::detail
