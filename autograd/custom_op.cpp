#include <subgrad/autograd/custom_op.hpp>
#include <subgrad/autograd/engine/op.hpp>

namespace subgrad {

using namespace detail;

namespace {

void check_index(const Node& node, const char* kind, size_t index, size_t count) {
  if (index < count) return;
  throw ValueError(text(node.name, ": its backward asked for ", kind, " ", index, ", but there are only ", count));
}

/// While a graph is built, all that a backward makes from `grad()` in ops is tracked. So an untracked gradient was made
/// some other way, and differentiating it must fail, where it would otherwise give zeros.
Tensor refusing_to_be_differentiated(Tensor gradient, const Backward& b) {
  const CustomBackward context(b);
  std::vector<Tensor> sources;
  for (size_t i = 0; i < b.node().outputs.size(); ++i) sources.push_back(context.grad(i));
  for (size_t i = 0; i < b.input_count(); ++i) sources.push_back(context.input(i));
  Op op("custom_backward", sources);
  return op.record(std::move(gradient), [name = std::string(b.node().name)](Backward& /*b*/) {
    throw AutogradError(text(name,
                             ": its backward cannot be differentiated, since it does not compute its result from ",
                             "grad() in ops; for a gradient of zero, return an undefined tensor"));
  });
}

void give_gradients(Backward& b, std::vector<Tensor> gradients) {
  if (gradients.size() != b.input_count()) {
    throw AutogradError(text(b.node().name, ": its backward must return a gradient for each of the ", b.input_count(),
                             " inputs, but returned ", gradients.size()));
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    Tensor& gradient = gradients[i];
    if (!b.wants(i) || !gradient.defined()) continue;
    if (!grad_enabled() && gradient.requires_grad()) gradient = alias_of(gradient);
    if (grad_enabled() && !gradient.requires_grad()) gradient = refusing_to_be_differentiated(std::move(gradient), b);
    b.give(i, std::move(gradient));
  }
}

}  // namespace

Tensor CustomBackward::grad(size_t output) const {
  check_index(backward_.node(), "the gradient of output", output, backward_.node().outputs.size());
  const Tensor& gradient = backward_.grad(output);
  const bool needs_history = grad_enabled() && is_floating(gradient.dtype()) && !gradient.requires_grad();
  return needs_history ? tracked_constant(gradient) : gradient;
}

Tensor CustomBackward::input(size_t index) const {
  check_index(backward_.node(), "input", index, backward_.input_count());
  return backward_.input(index);
}

Tensor CustomBackward::output(size_t index) const {
  check_index(backward_.node(), "output", index, backward_.node().outputs.size());
  const Tensor& values = backward_.kept(index);
  if (!grad_enabled() || !is_floating(values.dtype())) return values;
  return attach(values, Ref<History>::share(&backward_.node()), index);
}

bool CustomBackward::wants(size_t input) const {
  check_index(backward_.node(), "input", input, backward_.input_count());
  return backward_.wants(input);
}

struct CustomOp::Definition {
  std::string name;
  ListFunction forward;
  BackwardFunction backward;
};

std::shared_ptr<const CustomOp::Definition> CustomOp::define(std::string name, ListFunction forward,
                                                             BackwardFunction backward) {
  return std::make_shared<const Definition>(Definition{std::move(name), std::move(forward), std::move(backward)});
}

std::vector<Tensor> CustomOp::call(const std::vector<Tensor>& inputs) const {
  Op op(definition_->name.c_str(), inputs);
  if (OpCall* const observed = op.observed_call()) {
    observed->rerun = [self = *this](const std::vector<Tensor>& others) { return self.call(others); };
  }
  std::vector<Tensor> values;
  values.reserve(inputs.size());
  for (const Tensor& input : inputs) values.push_back(input.defined() ? alias_of(input) : input);

  std::vector<Tensor> outputs = definition_->forward(values);
  if (outputs.empty()) fail<ValueError>("its forward returned no tensor");
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].defined()) fail<ValueError>("its forward returned an undefined tensor as output ", i);
    // Two handles, since one that owned the node could not be saved in it.
    op.keep(alias_of(outputs[i]));
    outputs[i] = alias_of(outputs[i]);
  }
  op.keep_inputs();
  return op.record(std::move(outputs), [definition = definition_](Backward& b) {
    give_gradients(b, definition->backward(CustomBackward(b)));
  });
}

}  // namespace subgrad
