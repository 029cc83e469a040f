#pragma once

// Holds an engine against float64, step by step, on the inputs that each step met in that engine.

#include <subgrad/check/engines/ask.hpp>
#include <subgrad/check/judge/step_call.hpp>

namespace subgrad::detail {

/// One way in which an engine departs from subgrad.
struct Remark {
  /// From the mildest to the worst.
  enum class Weight : uint8_t { unchecked, subgradient, convention, wrong };

  Weight weight;
  /// Of a wrong one: `wrong result`, `wrong gradient`, `wrong shape`, `error`, or the kind of an `EngineFault`. Else
  /// the topic of the convention, or the rule at the kink.
  std::string kind;
  std::string message;
  /// The step, by its op and its first output. A fault that no step has alone is that of the op `program`.
  std::string op = "program";
  std::string place = {};
  /// The call that shows it.
  std::optional<StepCall> call = std::nullopt;

  /// The same for every case that fails in this way, as `cumsum: wrong gradient`.
  std::string name() const { return text(op, ": ", kind); }
};

struct Judgement {
  std::vector<Remark> remarks;
  /// The steps whose values were checked.
  std::vector<StepCall> checked;
  /// How many of those had their gradients checked too.
  int64_t gradients = 0;

  /// The first of the heaviest remarks, or null.
  const Remark* worst() const;
};

/// `own` is subgrad's run of `test`, without an error. `answer` is the engine's, with at least the final results.
Judgement judge(Engine& engine, const HeldCase& test, const Evaluation& own, const Answer& answer);
/// The same, but it runs both first.
Judgement judge(Engine& engine, const HeldCase& test, const CaseLimits& limits);

/// What the remark makes of a case. The result has no file and no name.
CaseResult result_of(const Remark& remark, const JudgeOptions& judging);

/// The call that step `index` makes in `own`, with the gradients that come back to it there.
StepCall call_in(const HeldCase& test, const Evaluation& own, size_t index);

}  // namespace subgrad::detail
