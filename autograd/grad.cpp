#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/engine/nan_check.hpp>
#include <subgrad/autograd/engine/node.hpp>
#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/autograd/engine/sweep.hpp>
#include <subgrad/autograd/engine/sweep_watch.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/kernels/launch.hpp>
#include <subgrad/core/trace_watch.hpp>

namespace subgrad {
namespace {

using namespace detail;

Seed checked_seed(const char* caller, const Tensor& y, const Tensor& grad_output) {
  if (!y.requires_grad()) {
    fail<AutogradError>(caller, ": the result is not tracked: ",
                        is_floating(y.dtype()) ? "it depends on no variable, or was computed under NoGrad"
                                               : text("a tensor of ", y.dtype(), " has no gradient"));
  }
  if (!grad_output.defined()) {
    if (y.numel() != 1) {
      fail<AutogradError>(caller, ": a result of shape ", y.shape(), " needs a grad_output, or a sum or mean first");
    }
    return {y, filled(y.shape(), 1, y.dtype(), y.device())};
  }
  if (grad_output.shape() != y.shape()) {
    fail<ShapeError>(caller, ": grad_output has shape ", grad_output.shape(), ", but the result has ", y.shape());
  }
  if (grad_output.device() != y.device() && !(grad_output.device().is_cpu() && y.rank() == 0)) {
    const ErrorName name(caller);
    kernels::fail_two_devices(y.device(), grad_output.device());
  }
  if (grad_output.dtype() == y.dtype()) return {y, grad_output};
  if (grad_output.requires_grad()) {
    fail<DTypeError>(caller, ": grad_output is ", grad_output.dtype(), ", but the result is ", y.dtype(), "; cast it");
  }
  // The sweep is the one to name a NaN in it.
  const ScopedValue<bool> unchecked(checks_nans, false);
  return {y, converted(grad_output, y.dtype())};
}

std::vector<Tensor> gradients_of(const Tensor& y, const std::vector<Tensor>& inputs, const GradOptions& options) {
  const Seed seed = checked_seed("grad", y, options.grad_output);
  return handed_over(sweep_to({&seed, 1}, inputs, {options.create_graph, options.retain_graph}), options.create_graph);
}

}  // namespace

void Tensor::backward() const { backward({}); }

void Tensor::backward(const BackwardOptions& options) const {
  const Seed seed = checked_seed("backward", *this, options.grad_output);
  sweep_into_variables({&seed, 1}, {.retain_graph = options.retain_graph});
}

std::vector<Tensor> grad(const Tensor& y, const std::vector<Tensor>& inputs, const GradOptions& options) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad())
      fail<AutogradError>("grad: input ", i, " is not tracked; make it with sg::variable");
  }
  TraceWatch* const watch = TraceWatch::active;
  if (watch == nullptr || SweepWatch::find() != nullptr) return gradients_of(y, inputs, options);
  // The rules run ops that have no row, with the sizes of this call, so a trace is shown `grad` itself instead.
  const TracePause unwatched;
  const ScopedValue<Observer*> unobserved(Observer::innermost, nullptr);
  std::vector<Tensor> gradients = gradients_of(y, inputs, options);
  for (size_t i = 0; i < inputs.size(); ++i) {
    // A handle of its own, since the sweep may hand on `grad_output`, or one tensor for two inputs.
    const TensorBody& body = body_of(gradients[i]);
    gradients[i] = attach(alias_of(gradients[i]), body.history, body.output);
    watch->on_grad(y, inputs[i], options.grad_output, gradients[i]);
  }
  return gradients;
}

}  // namespace subgrad
