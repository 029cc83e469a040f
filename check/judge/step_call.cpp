#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/check/judge/step_call.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {

Outcome run(const StepCall& call, bool create_graph) {
  const GradMode recording(true);
  Tensors arguments;
  Tensors variables;
  for (const Tensor& x : call.inputs) {
    arguments.push_back(is_float_tensor(x) ? variable(x) : x);
    if (is_float_tensor(x)) variables.push_back(arguments.back());
  }
  Outcome outcome{run_op(call.row(), arguments, call.step.attrs), Tensors(arguments.size())};
  std::vector<Seed> seeds;
  for (size_t i = 0; i < std::min(outcome.results.size(), call.upstream.size()); ++i) {
    if (outcome.results[i].requires_grad() && call.upstream[i].defined())
      seeds.push_back(seed_of(outcome.results[i], call.upstream[i]));
  }
  if (seeds.empty()) return outcome;
  const Tensors gradients = sweep_to(seeds, variables, {.create_graph = create_graph});
  for (size_t i = 0, next = 0; i < arguments.size(); ++i) {
    if (is_float_tensor(arguments[i])) outcome.gradients[i] = gradients[next++];
  }
  return outcome;
}

StepCall widened(StepCall call, bool gives_floats) {
  const OpRow& row = call.row();
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    Tensor& x = call.inputs[i];
    if (!x.defined()) continue;
    const bool widens = is_floating(x.dtype()) || (gives_floats && is_operand(row, i, x.dtype()));
    x = copy_of(x, widens ? DType::float64 : x.dtype());
  }
  for (Tensor& g : call.upstream) g = g.defined() ? copy_of(g, DType::float64) : g;
  const auto is_dtype = [](const AttrSpec& spec) { return std::string_view(spec.name) == "dtype"; };
  if (gives_floats && std::ranges::any_of(row.attrs, is_dtype)) call.step.attrs.set("dtype", name_of(DType::float64));
  return call;
}

bool drop_unfit_upstream(StepCall& call) {
  if (!call.row().sized_by_data || call.upstream.empty() || !call.upstream[0].defined()) return false;
  if (run({call.step, call.inputs}).results[0].shape() == call.upstream[0].shape()) return false;
  std::ranges::fill(call.upstream, Tensor());
  return true;
}

HeldCase case_of(const StepCall& call) {
  HeldCase test{.steps = {call.step}};
  Step& step = test.steps[0];
  step.inputs.clear();
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    step.inputs.push_back(call.inputs[i].defined() ? input_name(call.row(), i) : "");
    if (call.inputs[i].defined()) test.inputs[step.inputs.back()] = call.inputs[i];
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    step.outputs[i] = step.outputs.size() > 1 ? text("result", i) : "result";
    if (i < call.upstream.size() && call.upstream[i].defined()) test.grad_outputs[step.outputs[i]] = call.upstream[i];
  }
  for (const auto& [name, x] : test.inputs) {
    if (is_floating(x.dtype()) && !test.grad_outputs.empty()) test.expected_grads[name] = {};
  }
  if (test.expected_grads.empty()) test.grad_outputs.clear();
  return test;
}

std::string signature_of(const StepCall& call) {
  std::string arguments;
  for (const Tensor& x : call.inputs) append_item(arguments, x.defined() ? text(x.dtype(), x.shape()) : "none");
  const Attrs defaults = with_defaults(call.row(), {});
  for (const auto& [name, value] : call.step.attrs) {
    if (!defaults.has(name) || to_string(*defaults.find(name)) != to_string(value))
      append_item(arguments, text(name, " = ", to_string(value)));
  }
  return text(call.step.op, '(', arguments, ')');
}

double magnitude(const Tensor& x) {
  double largest = 0;
  if (!x.defined()) return largest;
  for (const double value : x.to_vector<double>()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

}  // namespace subgrad::detail
