#pragma once

// Judges one call of an op on an engine. It may ask the engine for other calls like it, to find the cause of a
// difference.

#include <subgrad/check/judge/judge.hpp>

namespace subgrad::detail {

struct StepJudgement {
  std::vector<Remark> remarks;
  /// What the engine gave, by place. Whatever it did not is undefined.
  Outcome outcome;

  bool is_wrong() const;
  bool has(std::string_view kind) const;
};

/// Runs the call by itself.
StepJudgement judge_alone(Engine& engine, const StepCall& call);

/// `answer` is from a run of the call, and has its tensors under the names that the call's step gives them.
StepJudgement judge_answer(Engine& engine, const StepCall& call, const Answer& answer);

}  // namespace subgrad::detail
