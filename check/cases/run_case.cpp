#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/check/cases/case.hpp>
#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/execute.hpp>

namespace subgrad::detail {
namespace {

class CaseRun {
 public:
  explicit CaseRun(const Case& test) : test_(test) {}

  std::vector<std::string> run() && {
    try {
      build_inputs();
      run_steps();
      check_results();
      check_gradients();
      if (!test_.error.empty()) failures_ = {text("expected an error of kind ", test_.error, ", but nothing threw")};
    } catch (const std::exception& error) {
      judge(error);
    }
    return std::move(failures_);
  }

 private:
  void build_inputs() {
    for (const auto& [name, literal] : test_.inputs) {
      stage_ = "input " + json_string(name);
      const Tensor value = literal.build();
      values_[name] = test_.tracked.contains(name) ? variable(value) : value;
    }
  }

  void run_steps() {
    for (size_t i = 0; i < test_.steps.size(); ++i) {
      stage_ = "steps[" + std::to_string(i) + "]";
      run_step(test_.steps[i], values_);
    }
  }

  void check_results() {
    for (const auto& [name, literal] : test_.expected) check(json_string(name), values_.at(name), literal);
  }

  void check_gradients() {
    if (test_.expected_grads.empty() && test_.grad_outputs.empty()) return;
    std::vector<Seed> seeds;
    for (const auto& [name, literal] : test_.grad_outputs) {
      stage_ = "backward from " + json_string(name);
      const Tensor& result = values_.at(name);
      seeds.push_back(seed_of(result, literal.build(floating_dtype(result.dtype()))));
    }
    stage_ = "backward";
    if (seeds.empty()) seeds.push_back(seed_of(values_.at(test_.steps.back().outputs.front()), {}));

    std::vector<Tensor> inputs;
    for (const auto& [name, literal] : test_.expected_grads) inputs.push_back(values_.at(name));
    const std::vector<Tensor> gradients = sweep_to(seeds, inputs, {});
    auto gradient = gradients.begin();
    for (const auto& [name, literal] : test_.expected_grads) {
      check("gradient of " + json_string(name), *gradient++, literal);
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

  void judge(const std::exception& error) {
    const std::string_view kind = error_kind(error);
    if (!kind.empty() && kind == test_.error) return failures_.clear();
    failures_.push_back(text(stage_, ": ", kind, kind.empty() ? "" : " error: ", error_text(error),
                             test_.error.empty() ? "" : "; expected an error of kind ", test_.error));
  }

  const Case& test_;
  Values values_;
  std::string stage_;  // what is running, for the message if it throws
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

std::vector<std::string> run_case(const Case& test, const CaseLimits& limits) {
  const Budget budget(run_limits(limits));
  const GradMode recording(true);
  // A case draws the same numbers whatever ran before it, and leaves the caller's stream alone.
  PrivateStream stream;
  return CaseRun(test).run();
}

}  // namespace subgrad::detail
