#include <subgrad/check/cases/case.hpp>
#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/check/cases/held_case.hpp>

namespace subgrad::detail {
namespace {

/// Holds what a case computed against what it expects.
class Verdict {
 public:
  explicit Verdict(const Case& test) : test_(test) {}

  std::vector<std::string> failures() && {
    try {
      const Evaluation run = evaluate_in_budget(hold(test_, stage_), {.keeps_flows = false});
      if (run.steps_run == test_.steps.size()) {
        for (const auto& [name, literal] : test_.expected) check(json_string(name), run.values.at(name), literal);
      }
      check_gradients(run.gradients);
      if (!run.error.empty()) {
        judge(run.stage, run.error_kind, run.error);
      } else if (!test_.error.empty()) {
        failures_ = {text("expected an error of kind ", test_.error, ", but nothing threw")};
      }
    } catch (const std::exception& error) {
      judge(stage_, error_kind(error), error_text(error));
    }
    return std::move(failures_);
  }

  std::vector<std::string> differences(const TensorsByName& values, const TensorsByName& gradients) && {
    for (const auto& [name, literal] : test_.expected) {
      if (values.contains(name)) check(json_string(name), values.at(name), literal);
    }
    check_gradients(gradients);
    return std::move(failures_);
  }

 private:
  void check_gradients(const TensorsByName& gradients) {
    for (const auto& [name, gradient] : gradients) {
      check("gradient of " + json_string(name), gradient, test_.expected_grads.at(name));
    }
  }

  void check(const std::string& label, const Tensor& actual, const TensorLiteral& expected) {
    stage_ = label;
    try {
      const Comparison comparison = compare(actual, expected.build(actual.dtype()), test_.tolerance);
      if (!comparison.matches()) failures_.push_back(text(label, ": ", comparison.message));
    } catch (const IoError& error) {
      if (expected.dtype()) throw;  // its values have been checked, so it is a tensor file that cannot be read
      failures_.push_back(text(label, ": the dtype is ", actual.dtype(), ", but at ", error.what()));
    }
  }

  void judge(const std::string& stage, std::string_view kind, const std::string& error) {
    if (!kind.empty() && kind == test_.error) return failures_.clear();
    failures_.push_back(text(stage, ": ", kind, kind.empty() ? "" : " error: ", error,
                             test_.error.empty() ? "" : "; expected an error of kind ", test_.error));
  }

  const Case& test_;
  std::string stage_;  // what is being built or compared, for the message if that throws
  std::vector<std::string> failures_;
};

}  // namespace

std::string_view error_kind(const std::exception& error) {
  // A limit says nothing about the op, so it must not pass for the `ValueError` that it is.
  if (dynamic_cast<const LimitError*>(&error) != nullptr) return "";
  if (dynamic_cast<const ShapeError*>(&error) != nullptr) return "shape";
  if (dynamic_cast<const AxisError*>(&error) != nullptr) return "axis";
  if (dynamic_cast<const DTypeError*>(&error) != nullptr) return "dtype";
  if (dynamic_cast<const ValueError*>(&error) != nullptr) return "value";
  if (dynamic_cast<const AutogradError*>(&error) != nullptr) return "autograd";
  return "";
}

std::string error_text(const std::exception& error) {
  return text(dynamic_cast<const Error*>(&error) != nullptr ? "" : "internal error: ", error.what());
}

std::set<std::string> final_results(const std::vector<Step>& steps) {
  std::set<std::string> names;
  for (const Step& step : steps) {
    for (const std::string& input : step.inputs) names.erase(input);
    names.insert(step.outputs.begin(), step.outputs.end());
  }
  return names;
}

std::vector<std::string> differences(const Case& test, const TensorsByName& values, const TensorsByName& gradients) {
  return Verdict(test).differences(values, gradients);
}

std::vector<std::string> run_case(const Case& test, const CaseLimits& limits) {
  const Budget budget(run_limits(limits));
  return Verdict(test).failures();
}

}  // namespace subgrad::detail
