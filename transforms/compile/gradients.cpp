// The gradients of variables are inputs and results of a plan. A run hands them to the variables before each step with
// state, such as an optimizer's, and at its end. The capture itself leaves the variables as it found them.

#include <subgrad/transforms/compile/recorder.hpp>

#include <algorithm>

namespace subgrad::detail::plans {
namespace {

using Before = GradientUse::Before;

HostStep::Tensors tensors_of(const Variable::Gradient& gradient) {
  HostStep::Tensors tensors{gradient.whole};
  for (const auto& [ids, values] : gradient.rows) tensors.insert(tensors.end(), {ids, values});
  return tensors;
}

std::vector<const Storage*> storages_of(const Variable::Gradient& gradient) {
  std::vector<const Storage*> storages;
  for (const Tensor& x : tensors_of(gradient)) storages.push_back(x.defined() ? body_of(x).storage.get() : nullptr);
  return storages;
}

Variable& as_variable(History& node) { return static_cast<Variable&>(node); }

}  // namespace

void Recorder::on_asked_for(History& node) {
  auto& asked = static_cast<Node&>(node);
  if (asked.sequence < boundary_) findings.differentiated.push_back(outer_node(asked));
}

void Recorder::on_gradient(History& node, bool is_used) {
  if (std::ranges::count(outer_tapes_, &node) > 0) {
    findings.needs_eager = "it calls backward through an input that is the result of an op; detach that, or use grad";
    return;
  }
  const auto [entry, is_first] = gradient_places_.try_emplace(&node, gradient_states_.size());
  if (!is_first) {
    bool& is_stale = gradient_states_[entry->second].is_stale;
    if (is_stale && is_used) findings.needs_eager = "it uses a sparse gradient after an optimizer or clipping has";
    is_stale = false;
    return;
  }
  Variable& variable = as_variable(node);
  GradientState& state = gradient_states_.emplace_back(GradientState{Ref<History>::share(&node), variable.collected()});
  GradientUse& use = findings.gradients.emplace_back(GradientUse{outer_node(variable)});
  const bool is_outer = variable.sequence < boundary_;
  if (is_outer) on_asked_for(node);
  Variable& real = as_variable(*use.variable.in(inputs_));
  if (use.variable.input >= 0 && (real.find_metadata() != nullptr || real.keeps_rows_apart()))
    findings.needs_eager = "it adds to the gradient of an input that has hooks or is sparse";
  use.is_dropped = !is_used && !has_state_;
  if (!is_used) return;

  const Variable::Gradient found = real.collected();
  if (is_outer) use.before = GradientUse::kind_of(found);
  if (use.before == Before::rows || (has_state_ && variable.keeps_rows_apart()))
    findings.needs_eager = "it adds to a sparse gradient from an earlier call";
  if (use.before == Before::whole)
    std::tie(state.stand_in, use.operand) =
        add_input(layout_of(found.whole), found.whole.dtype(), found.whole.device());
  variable.set_collected({state.stand_in, {}});
  state.published = storages_of(variable.collected());
}

void Recorder::publish_gradients(bool is_last) {
  // For each variable, its place and the count of its tensors.
  std::vector<std::pair<size_t, size_t>> changed;
  Step step;
  for (size_t i = 0; i < gradient_states_.size(); ++i) {
    GradientState& state = gradient_states_[i];
    const Variable& variable = as_variable(*state.variable);
    // This and its `GradientUse` are all that holds a variable that the function has made and dropped.
    if (is_last && variable.sequence >= boundary_ && variable.references() == 2) continue;
    const Variable::Gradient gradient = variable.collected();
    state.is_stale = !gradient.rows.empty();
    if (std::exchange(state.published, storages_of(gradient)) == storages_of(gradient)) continue;
    const HostStep::Tensors tensors = tensors_of(gradient);
    for (const Tensor& x : tensors) step.inputs.push_back(add_result(x));
    changed.emplace_back(i, tensors.size());
  }
  if (changed.empty()) return;
  const auto hand_over = [changed, variables = findings.variables](const HostStep::Tensors& tensors) {
    const Tensor* next = tensors.data();
    for (const auto& [place, count] : changed) {
      Variable::Gradient gradient{next[0], {}};
      for (size_t k = 1; k < count; k += 2) gradient.rows.push_back({next[k], next[k + 1]});
      (*variables)[place]->set_collected(std::move(gradient));
      next += count;
    }
  };
  step.host = std::make_shared<const HostStep>(HostStep{"set_grad", hand_over});
  add(std::move(step));
}

void Recorder::restore_gradients() {
  for (GradientState& state : std::exchange(gradient_states_, {}))
    as_variable(*state.variable).set_collected(std::move(state.original));
}

}  // namespace subgrad::detail::plans
