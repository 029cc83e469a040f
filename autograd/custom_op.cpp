#include <subgrad/autograd/custom_op.hpp>
#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/autograd/engine/untaped.hpp>
#include <subgrad/core/base/fail.hpp>

namespace subgrad {

using namespace detail;

/// One call of a custom backward.
struct detail::CustomCall {
  std::shared_ptr<const ListFunction> forward;
  /// For each output, whether the backward has asked for its gradient. Null unless a graph is being built.
  std::shared_ptr<std::vector<bool>> reads_grad;
};

namespace {

void check_index(const Node& node, const char* kind, size_t index, size_t count) {
  if (index < count) return;
  throw ValueError(text(node.name, ": its backward asked for ", kind, " ", index, ", but there are only ", count));
}

/// The inputs of the op, and then `more`.
std::vector<Tensor> inputs_and(const Backward& b, const std::vector<Tensor>& more) {
  std::vector<Tensor> all(b.input_count());
  for (size_t i = 0; i < all.size(); ++i) all[i] = b.input(i);
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

/// Tensors that a gradient depends on in a way that the tape has not seen.
struct Unseen {
  std::vector<Tensor> sources;
  const char* reason;
};

Unseen all_sources(const Backward& b, const char* reason) {
  std::vector<Tensor> upstream;
  for (size_t i = 0; i < b.node().outputs.size(); ++i) {
    if (b.has_grad(i)) upstream.push_back(b.grad(i));
  }
  return {inputs_and(b, upstream), reason};
}

/// `gradient`, such that a derivative which leads through those sources fails, where it would otherwise be wrong.
Tensor guarded(const Tensor& gradient, const Unseen& unseen, const char* op_name) {
  std::vector<Tensor> inputs{gradient};
  inputs.insert(inputs.end(), unseen.sources.begin(), unseen.sources.end());
  Op op("custom_backward", inputs);
  return op.record(gradient, [name = std::string(op_name), reason = unseen.reason](const Backward& b) {
    if (b.index() > 0) throw AutogradError(text(name, ": its backward cannot be differentiated, since ", reason));
    return b.grad();
  });
}

/// An output as a backward sees it while a graph is built. If that backward asks for the output's gradient, it is the
/// derivative of that output too. If not, as for a statistic that only travels to it, the forward's own ops are.
Tensor differentiable_output(const Backward& b, size_t index, const CustomCall& call) {
  const std::vector<Tensor> sources = inputs_and(b, {attach(b.kept(index), Ref<History>::share(&b.node()), index)});
  Op op("custom_output", sources);
  // To an observer it is the output itself.
  if (OpCall* const observed = op.observed_call()) *observed = {"clone", {sources.back()}, {}, {}};
  op.keep_inputs();
  return op.record(sources.back(), [call, index, name = std::string(b.node().name)](Backward& second) {
    const size_t output = second.input_count() - 1;
    if ((*call.reads_grad)[index]) return second.give(output, second.grad());
    std::vector<Tensor> inputs = inputs_and(second, {});
    inputs.pop_back();
    const std::optional<std::vector<Tensor>> gradients =
        through_ops(*call.forward, inputs, index, second.input(output), second.grad());
    if (!gradients) {
      throw AutogradError(text(name, ": a second derivative needs the derivative of its output ", index,
                               ", which its backward reads but its forward does not compute in ops alone; use grad(",
                               index, ") in the backward, or detach(output(", index, ")) if that is a constant"));
    }
    for (size_t i = 0; i < output; ++i) second.give(i, (*gradients)[i]);
  });
}

void give_gradients(Backward& b, std::vector<Tensor> gradients, const Unseen& unseen) {
  if (gradients.size() != b.input_count()) {
    throw AutogradError(text(b.node().name, ": its backward must return a gradient for each of the ", b.input_count(),
                             " inputs, but returned ", gradients.size()));
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    Tensor& gradient = gradients[i];
    if (!b.wants(i) || !gradient.defined()) continue;
    if (!grad_enabled()) {
      if (gradient.requires_grad()) gradient = alias_of(gradient);
    } else if (gradient.requires_grad()) {
      if (!unseen.sources.empty()) gradient = guarded(gradient, unseen, b.node().name);
    } else {
      // All that is made from `grad()` in ops is tracked, so this was made some other way.
      gradient = guarded(gradient, all_sources(b, unseen.reason), b.node().name);
    }
    b.give(i, std::move(gradient));
  }
}

}  // namespace

Tensor CustomBackward::grad(size_t output) const {
  check_index(backward_.node(), "the gradient of output", output, backward_.node().outputs.size());
  const Tensor& gradient = backward_.grad(output);
  if (!call_.reads_grad) return gradient;
  (*call_.reads_grad)[output] = true;
  return is_floating(gradient.dtype()) && !gradient.requires_grad() ? tracked_constant(gradient) : gradient;
}

Tensor CustomBackward::input(size_t index) const {
  check_index(backward_.node(), "input", index, backward_.input_count());
  return backward_.input(index);
}

Tensor CustomBackward::output(size_t index) const {
  check_index(backward_.node(), "output", index, backward_.node().outputs.size());
  const Tensor& values = backward_.kept(index);
  if (!call_.reads_grad || !is_floating(values.dtype())) return values;
  const GradMode recorded(true);
  return differentiable_output(backward_, index, call_);
}

bool CustomBackward::wants(size_t input) const {
  check_index(backward_.node(), "input", input, backward_.input_count());
  return backward_.wants(input);
}

struct CustomOp::Definition {
  std::string name;
  ListFunction forward;
  BackwardFunction backward;
  CustomOpOptions options;
};

std::shared_ptr<const CustomOp::Definition> CustomOp::define(std::string name, ListFunction forward,
                                                             BackwardFunction backward,
                                                             const CustomOpOptions& options) {
  return std::make_shared<const Definition>(
      Definition{std::move(name), std::move(forward), std::move(backward), options});
}

std::vector<Tensor> CustomOp::call(const std::vector<Tensor>& given) const {
  // An op that was written without a thought of channels-last or of autocast must work in a model that uses them.
  std::vector<Tensor> inputs = given;
  for (Tensor& input : inputs) {
    if (!input.defined()) continue;
    if (layout_of(input).is_channels_last()) input = row_major(input);
    if (is_autocasting() && compute_dtype(input.dtype()) == DType::float32) input = converted(input, DType::float32);
  }
  Op op(definition_->name.c_str(), inputs);
  op.repeat_by([self = *this](const std::vector<Tensor>& others) { return self.call(others); });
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
    CustomCall call{{definition, &definition->forward}, nullptr};
    const auto run = [&](bool recorded) {
      const GradMode mode(recorded);
      return definition->backward(CustomBackward(b, call));
    };
    if (!grad_enabled()) return give_gradients(b, run(false), {});
    if (definition->options.once_differentiable)
      return give_gradients(b, run(false), all_sources(b, "it is marked once_differentiable"));

    call.reads_grad = std::make_shared<std::vector<bool>>(b.node().outputs.size());
    UntapedUse watch;
    std::vector<Tensor> gradients = run(true);
    give_gradients(b, std::move(gradients),
                   {watch.tensors(),
                    "it does not compute its result from grad(), input() and output() in ops alone; "
                    "detach what is a constant, and for a gradient of zero return an undefined tensor"});
  });
}

}  // namespace subgrad
