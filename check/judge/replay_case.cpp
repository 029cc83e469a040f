// A case on an engine: first against what the case expects, and if that fails, before the judge.

#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/check/engines/faults.hpp>
#include <subgrad/check/judge/conventions.hpp>
#include <subgrad/check/judge/judge.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

using Status = Answer::Status;
using Weight = Remark::Weight;

CaseResult failed(std::vector<std::string> failures) { return {{}, {}, std::move(failures)}; }
CaseResult skipped(const std::string& reason) { return {{}, {}, {}, reason}; }

/// Engines have other kinds of error than ours, so any will do.
CaseResult judge_refusal(const Case& test, const Evaluation& own, const Answer& answer, const JudgeOptions& judging) {
  if (answer.status == Status::error) return {};
  if (answer.status == Status::fault) return failed({answer.message});
  if (own.steps_run == test.steps.size() && !own.error.empty())
    return skipped("it expects an error of subgrad's backward pass");
  const std::string words = text("expected an error of kind ", test.error, ", but nothing threw");
  if (test.error == "shape" || test.error == "axis") return failed({words});
  return result_of({Weight::convention, "calls that subgrad refuses", words}, judging);
}

/// Whether what the case expects is right itself, since a kernel that is right cannot excuse a case that is not.
bool is_sound(const Case& test, const HeldCase& held, const Evaluation& own) {
  if (differences(test, {own.values.begin(), own.values.end()}, own.gradients).empty()) return true;
  if (test.steps.size() != 1 || test.steps[0].op == grad_step) return false;
  const Step& step = test.steps[0];
  Reference reference(call_in(held, own, 0));
  const auto are_within = [&](const NamedLiterals& literals, const std::vector<std::string>& names, bool is_gradient) {
    return std::ranges::all_of(literals, [&](const auto& entry) {
      const OutcomePart part{is_gradient, static_cast<size_t>(std::ranges::find(names, entry.first) - names.begin())};
      if (part.index == names.size() || !is_float_tensor(part.of(reference.own()))) return false;
      const Tensor expected = entry.second.build(part.of(reference.own()).dtype());
      return expected.shape() == part.of(reference.own()).shape() &&
             expected.dtype() == part.of(reference.own()).dtype() && reference.misses(part, expected).empty();
    });
  };
  return are_within(test.expected, step.outputs, false) && are_within(test.expected_grads, step.inputs, true);
}

CaseResult run_on(Engine& engine, const Case& test, const CaseLimits& limits, const JudgeOptions& judging) {
  const HeldCase held = hold(test);
  // The judge runs a step many times, so the limits bound this run alone. A case that is past them goes no further.
  const Evaluation own = evaluate(held, limits);
  if (!own.error.empty() && (own.error_kind.empty() || test.error.empty()))
    return failed({text(own.stage, ": ", own.error)});
  std::set<std::string> outputs = final_results(test.steps);
  for (const auto& [name, literal] : test.expected) outputs.insert(name);
  const Answer answer = ask(engine, held, own, outputs);
  if (answer.status == Status::unsupported) return skipped(answer.message);
  if (!test.error.empty()) return judge_refusal(test, own, answer, judging);
  if (answer.status == Status::fault) return failed({answer.message});

  CaseResult result =
      failed(answer.ok() ? differences(test, answer.values, answer.gradients) : std::vector{answer.message});
  if (answer.ok() && !answer.message.empty()) {
    if (test.expected.empty()) return skipped(answer.message);
    result.notes.push_back("its gradients were not checked: " + answer.message);
  }
  if (result.passed()) return result;

  HeldCase asked = held;
  if (answer.ok() && answer.gradients.empty()) asked.expected_grads.clear();
  Judgement judgement = judge(engine, asked, own, answer);
  // The sign of a zero matters only to an exact comparison, or to a later step.
  if (!test.tolerance.exact && test.steps.size() == 1) {
    std::erase_if(judgement.remarks, [](const Remark& remark) {
      return remark.kind == signed_zero && is_floating(run(*remark.call).results.back().dtype());
    });
  }
  std::erase_if(judgement.remarks,
                [&](const Remark& remark) { return remark.kind == "no gradient" && answer.gradients.empty(); });
  const Remark* worst = judgement.worst();
  if (worst != nullptr && worst->kind == "translation") return skipped(worst->message);
  if (worst != nullptr && worst->weight == Weight::wrong) {
    if (answer.ok()) result.failures.push_back(worst->message);
    // The error of one step says all that the error of the whole does.
    if (!answer.ok() && worst->call) result.failures = {worst->message};
    return result;
  }
  if (!is_sound(test, held, own) || (worst != nullptr && worst->weight == Weight::unchecked)) return result;
  if (worst != nullptr) {
    CaseResult judged = result_of(*worst, judging);
    const auto unchecked = std::ranges::find(judgement.remarks, Weight::unchecked, &Remark::weight);
    if (judged.passed() && unchecked != judgement.remarks.end())
      return skipped(text(judged.notes[0], ", and ", unchecked->message));
    if (judged.failed())
      judged.failures.insert(judged.failures.begin(), result.failures.begin(), result.failures.end());
    judged.notes.insert(judged.notes.end(), result.notes.begin(), result.notes.end());
    return judged;
  }
  const Tolerance& stated = test.tolerance;
  if (!answer.ok()) return result;
  if (stated.exact || stated.ulp || stated.rtol || stated.atol) {
    result.notes.emplace_back("each step is within its rounding, but the case states a tolerance of its own");
  } else {
    result.notes.push_back("each step is within its rounding, though " + std::exchange(result.failures, {}).front());
  }
  return result;
}

}  // namespace

CaseResult result_of(const Remark& remark, const JudgeOptions& judging) {
  if (remark.weight == Weight::unchecked) return skipped(remark.message);
  if (remark.weight == Weight::wrong) return failed({remark.message});
  if (remark.weight == Weight::subgradient) {
    if (judging.any_subgradient) return {.file = {}, .name = {}, .notes = {text(remark.op, " follows ", remark.kind)}};
    return failed({remark.message + ", which --any-subgradient accepts"});
  }
  const std::string words = text("differs by convention (", remark.kind, "): ", remark.message);
  if (judging.strict) return failed({words});
  return {.file = {}, .name = {}, .skip_reason = words, .mark = CaseMark::convention};
}

CaseResult run_case_on(Engine& engine, const Case& test, const CaseLimits& limits, const JudgeOptions& judging) {
  const DefaultDevice host{Device()};
  try {
    return run_on(engine, test, limits, judging);
  } catch (const Interrupted&) {
    throw;
  } catch (const std::exception& error) {
    return failed({error_text(error)});
  }
}

}  // namespace subgrad::detail
