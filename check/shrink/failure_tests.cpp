#include <subgrad/autograd/engine/nan_check.hpp>
#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/check/cases/write_case.hpp>
#include <subgrad/check/shrink/failure_tests.hpp>
#include <subgrad/core/base/function_ref.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

using Predicate = FunctionRef<bool(const std::string&)>;

std::string described(const Step& step) {
  return text(step.op, ", the step that gives ", json_string(step.outputs[0]));
}

/// A message without its shapes and numbers, which change as a case shrinks.
std::string wording_of(std::string_view message) {
  std::string words;
  bool in_list = false;
  for (const char c : message) {
    if (c == '[' || c == ']') in_list = c == '[';
    if (!in_list && c >= 'a' && c <= 'z') words += c;
  }
  return words;
}

/// Follows a final result that `is_bad` back through bad values, to the earliest step on the way. Null if none is bad.
const Step* origin(const HeldCase& test, Predicate is_bad) {
  const std::set<std::string> finals = final_results(test.steps);
  const Step* found = nullptr;
  std::string followed;
  for (size_t i = test.steps.size(); i-- > 0;) {
    const Step& step = test.steps[i];
    const auto is_followed = [&](const std::string& name) {
      return found != nullptr ? name == followed : finals.contains(name) && is_bad(name);
    };
    if (std::ranges::none_of(step.outputs, is_followed)) continue;
    found = &step;
    const std::vector<std::string> read = names_read_by(step);
    const auto bad = std::ranges::find_if(read, is_bad);
    if (bad == read.end()) break;
    followed = *bad;
  }
  return found;
}

std::optional<Finding> find_error(const HeldCase& test, const Evaluation& run) {
  if (run.error.empty()) return std::nullopt;
  const bool in_step = run.steps_run < test.steps.size();
  return Finding{run.error_kind + wording_of(run.error), in_step ? test.steps[run.steps_run].outputs[0] : "",
                 text("throws", in_step ? "" : " in its backward pass", ": ", run.error)};
}

std::optional<Finding> find_nan(const HeldCase& test, const Evaluation& run) {
  const auto has_nan = [&](const std::string& name) {
    return run.values.contains(name) && holds_nan(run.values.at(name));
  };
  const auto in_result = [&](const Step& step) {
    const char* kind =
        std::ranges::any_of(names_read_by(step), has_nan) ? "has a NaN in an input of " : "makes a NaN in ";
    return Finding{kind, step.outputs[0], kind + described(step)};
  };
  if (const Step* step = origin(test, has_nan)) return in_result(*step);

  if (std::ranges::any_of(run.gradients, [](const auto& entry) { return holds_nan(entry.second); })) {
    const auto flow = std::ranges::find_if(run.flows, holds_nan, &GradientFlow::gradient);
    if (flow == run.flows.end()) return Finding{"sum", "", "makes a NaN in adding up infinite gradients"};
    const Step& step = test.steps[flow->step];
    return Finding{"gradient", step.outputs[0], "makes a NaN in the gradient of " + described(step)};
  }
  // A NaN that reaches nothing may be meant, so it comes last.
  for (const Step& step : test.steps) {
    if (std::ranges::any_of(step.outputs, has_nan)) return in_result(step);
  }
  return std::nullopt;
}

std::optional<Finding> find_wrong_gradient(const HeldCase& test, const Evaluation& run, const CaseLimits& limits,
                                           Engine* engine) {
  // The checker would leave a larger case undecided, but only after all its elements had been spelled out.
  Tally elements{{limits.case_bytes / checked_element_bytes}};
  for (const auto& [name, x] : run.values) {
    if (!elements.admits(x.numel())) return std::nullopt;
  }
  CaseLimits for_text = limits;
  for_text.file_bytes = std::numeric_limits<int64_t>::max();  // the text is our own
  const CaseFile file = CaseFile::parse(cases_to_json({&test, 1}), test.name, for_text);
  std::optional<GradcheckReport> report;
  try {
    report = engine != nullptr ? file.gradcheck(0, *engine) : file.gradcheck(0);
  } catch (const Error&) {
    if (engine == nullptr) throw;  // an engine that gives no gradient gives no wrong one
  }
  if (!report || !report->failed()) return std::nullopt;
  return Finding{text(report->verdict, ' ', report->op), "", text("fails the gradient check: ", report->message)};
}

std::optional<Finding> find_lost_precision(const HeldCase& test, const Evaluation& run, const CaseLimits& limits) {
  const Evaluation wide = evaluate(test, limits, {.in_float64 = true});
  if (!run.error.empty() || !wide.error.empty()) return std::nullopt;
  const auto compared = [&](const Tensor& actual, const Tensor& exact) {
    return compare(actual, dense(exact, actual.dtype()), test.tolerance);
  };
  const auto result = [&](const std::string& name) { return compared(run.values.at(name), wide.values.at(name)); };
  const auto differs = [&](const std::string& name) { return !result(name).matches(); };
  if (const Step* step = origin(test, differs)) {
    const std::string message = result(*std::ranges::find_if(step->outputs, differs)).message;
    return Finding{"result", step->outputs[0], text("differs from float64 in ", described(*step), ": ", message)};
  }
  for (const auto& [name, gradient] : run.gradients) {
    const Comparison comparison = compared(gradient, wide.gradients.at(name));
    if (comparison.matches()) continue;
    return Finding{"gradient", "",
                   text("differs from float64 in the gradient of ", json_string(name), ": ", comparison.message)};
  }
  return std::nullopt;
}

}  // namespace

FailureTest built_in_test(std::string_view name, const CaseLimits& limits, Engine* engine) {
  if (engine != nullptr && name != "gradcheck")
    fail<ValueError>("there is no test ", json_string(name), " for an engine; use engine or gradcheck");
  if (name == "throws") return find_error;
  if (name == "nan") return find_nan;
  if (name == "gradcheck")
    return [=](const HeldCase& test, const Evaluation& run) { return find_wrong_gradient(test, run, limits, engine); };
  if (name == "float64")
    return [=](const HeldCase& test, const Evaluation& run) { return find_lost_precision(test, run, limits); };
  fail<ValueError>("there is no test ", json_string(name), "; use throws, nan, gradcheck or float64");
}

}  // namespace subgrad::detail
