#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/check/shrink/cuts.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/views.hpp>

namespace subgrad::detail {
namespace {

int64_t new_size(const Narrowing& narrowing) { return narrowing.size - (narrowing.stop - narrowing.start); }

Tensor without_range(const Tensor& x, size_t axis, const Narrowing& narrowing) {
  const auto along = static_cast<int64_t>(axis);
  return concat({slice(x, along, 0, narrowing.start), slice(x, along, narrowing.stop)}, along);
}

/// Each index points at the element that it did before, or at the first if that one is gone.
Tensor renumbered(const Tensor& indices, const Narrowing& narrowing) {
  std::vector<int64_t> values = indices.to_vector<int64_t>();
  for (int64_t& index : values) {
    if (index < 0 && index >= -narrowing.size) index += narrowing.size;
    if (index >= narrowing.start) index = index < narrowing.stop ? 0 : index - (narrowing.stop - narrowing.start);
  }
  return dense(tensor(values, indices.shape()), indices.dtype());
}

/// Returns whether `step` has anything that follows the narrowing.
bool refit_step(Step& step, TensorsByName& inputs, const Narrowing& narrowing) {
  bool changed = false;
  const std::vector<InputSpec>& specs = find_step_op(step.op)->inputs;
  for (size_t i = 0; i < std::min(specs.size(), step.inputs.size()); ++i) {
    const auto input = inputs.find(step.inputs[i]);
    if (specs[i].domain != Domain::index || input == inputs.end() || !is_integer(input->second.dtype())) continue;
    input->second = renumbered(input->second, narrowing);
    changed = true;
  }
  if (!step.attrs.has("shape")) return changed;
  Ints shape = step.attrs.integers("shape");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == narrowing.size) shape[axis] = new_size(narrowing);
  }
  step.attrs.set("shape", shape);
  return true;
}

Tensor fitted_seed(Tensor seed, const Shape& shape, const Narrowing& narrowing) {
  for (size_t axis = 0; axis < shape.size() && seed.shape().size() == shape.size(); ++axis) {
    const bool follows = seed.shape()[axis] == narrowing.size && shape[axis] == new_size(narrowing);
    seed = follows ? without_range(seed, axis, narrowing) : slice(seed, static_cast<int64_t>(axis), 0, shape[axis]);
  }
  return seed;
}

}  // namespace

std::optional<HeldCase> with_steps(const HeldCase& test, const Evaluation& run, const std::vector<bool>& kept) {
  HeldCase cut{.name = test.name, .tolerance = test.tolerance};
  std::set<std::string> results;
  for (size_t i = 0; i < test.steps.size(); ++i) {
    if (!kept[i]) continue;
    for (const std::string& name : names_read_by(test.steps[i])) {
      if (results.contains(name)) continue;
      if (!run.values.contains(name)) return std::nullopt;
      const Tensor& value = run.values.at(name);
      cut.inputs[name] = alias_of(value);
      if (value.requires_grad()) cut.expected_grads[name] = {};
    }
    cut.steps.push_back(test.steps[i]);
    results.insert(test.steps[i].outputs.begin(), test.steps[i].outputs.end());
  }
  for (const auto& [name, seed] : run.seeds) {
    if (results.contains(name)) cut.grad_outputs[name] = seed;
  }
  for (const GradientFlow& flow : run.flows) {
    if (!kept[flow.step] && results.contains(flow.name)) accumulate(cut.grad_outputs[flow.name], flow.gradient);
  }
  if (cut.grad_outputs.empty()) cut.expected_grads.clear();
  return cut;
}

HeldCase narrowed(const HeldCase& test, const Narrowing& narrowing, const CaseLimits& limits) {
  HeldCase cut{.name = test.name, .inputs = test.inputs, .steps = test.steps, .tolerance = test.tolerance};
  for (const auto& [name, axis] : narrowing.axes) cut.inputs[name] = without_range(cut.inputs[name], axis, narrowing);

  Evaluation run = evaluate(cut, limits);
  // The last step of a case that is meant to throw stays as it is. Each other one gets a single try.
  const size_t meant_to_run = test.steps.size() - (test.error.empty() ? 0 : 1);
  for (size_t next = 0; run.steps_run >= next && run.steps_run < meant_to_run; run = evaluate(cut, limits)) {
    if (!refit_step(cut.steps[run.steps_run], cut.inputs, narrowing)) break;
    next = run.steps_run + 1;
  }
  if (!run.error.empty()) return cut;
  cut.expected_grads = test.expected_grads;
  for (const auto& [name, seed] : test.grad_outputs) {
    cut.grad_outputs[name] = fitted_seed(seed, run.values.at(name).shape(), narrowing);
  }
  return cut;
}

}  // namespace subgrad::detail
