#include <subgrad/check/cases/case.hpp>
#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/check/engines/ask.hpp>
#include <subgrad/check/engines/engine_function.hpp>
#include <subgrad/core/base/scoped_value.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/execute.hpp>
#include <subgrad/ops/shape/copies.hpp>

namespace subgrad::detail {
namespace {

struct OverTheLimit {};

/// The results that no later step takes, and those that the case differentiates.
std::vector<std::string> checked_results(const Case& test) {
  std::set<std::string> names = final_results(test.steps);
  for (const auto& [name, literal] : test.grad_outputs) names.insert(name);
  return {names.begin(), names.end()};
}

void count_memory(const Tensor& value, int64_t limit, int64_t& elements) {
  elements += value.numel();
  if (elements > limit / checked_element_bytes) throw OverTheLimit{};
}

GradcheckReport check_steps(const Case& test, const CaseLimits& limits, GradcheckOptions options, Engine* engine) {
  options.input_names.clear();
  options.output_names.clear();

  // A case that names no input to differentiate has all of its floating ones checked.
  Values constants;
  std::vector<std::string> input_names;
  std::vector<Tensor> inputs;
  int64_t input_elements = 0;
  for (const auto& [name, literal] : test.inputs) {
    const Tensor& value = constants[name] = to(literal.build(), current_device);
    count_memory(value, limits.case_bytes, input_elements);
    if (!test.tracked.empty() && !test.tracked.contains(name)) continue;
    input_names.push_back(name);
    inputs.push_back(value);
    options.input_names.push_back(json_string(name));
  }
  const std::vector<std::string> output_names = checked_results(test);
  for (const std::string& name : output_names) options.output_names.push_back(json_string(name));

  if (engine != nullptr) {
    const HeldCase forward{.inputs = {constants.begin(), constants.end()}, .steps = test.steps};
    const Evaluation own = evaluate(forward, limits, {.keeps_flows = false});
    if (own.exception) std::rethrow_exception(own.exception);
    for (const auto& [name, value] : own.values) count_memory(value, limits.case_bytes, input_elements);
    const EngineRequest request = request_for(forward, own, {output_names.begin(), output_names.end()}, engine->info());
    return gradcheck_request(*engine, request, input_names, options);
  }

  const auto run_steps = [&](const std::vector<Tensor>& arguments) {
    manual_seed(0);  // as replay does; inside the checker it is a stream of its own
    const Budget budget(run_limits(limits));
    Values values = constants;
    for (size_t i = 0; i < arguments.size(); ++i) values[input_names[i]] = arguments[i];
    int64_t elements = input_elements;
    for (const Step& step : test.steps) {
      run_step(step, values);
      for (const std::string& name : step.outputs) count_memory(values.at(name), limits.case_bytes, elements);
    }
    std::vector<Tensor> results;
    results.reserve(output_names.size());
    for (const std::string& name : output_names) results.push_back(values.at(name));
    return results;
  };
  return gradcheck(run_steps, inputs, options);
}

}  // namespace

std::optional<GradcheckReport> gradcheck_case(const Case& test, const CaseLimits& limits,
                                              const GradcheckOptions& options, Engine* engine) {
  if (!test.error.empty()) return std::nullopt;
  // The checker has a budget of its own for work, so that limit is for one run of the steps.
  const Budget budget({.elements = run_limits(limits).elements});
  try {
    GradcheckReport report = check_steps(test, limits, options, engine);
    return report.verdict == GradVerdict::nothing_to_check ? std::nullopt : std::optional(std::move(report));
  } catch (const OverTheLimit&) {
    return GradcheckReport{
        GradVerdict::budget_spent,
        text("at ", checked_element_bytes, " bytes an element, the check is above ", run_limits(limits).bytes)};
  }
}

}  // namespace subgrad::detail
