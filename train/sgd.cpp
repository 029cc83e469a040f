#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/arithmetic.hpp>
#include <subgrad/ops/assign.hpp>
#include <subgrad/ops/copies.hpp>
#include <subgrad/train/sgd.hpp>

#include <cmath>
#include <unordered_set>

namespace subgrad {
namespace {

using detail::fail;

void check_setting(const char* name, double value) {
  if (!std::isfinite(value) || value < 0) fail<ValueError>("SGD: ", name, " must be finite and 0 or more, not ", value);
}

}  // namespace

SGD::SGD(const std::vector<Tensor>& parameters, const SGDOptions& options) : options_(options) {
  check_setting("learning_rate", options.learning_rate);
  check_setting("momentum", options.momentum);
  check_setting("dampening", options.dampening);
  check_setting("weight_decay", options.weight_decay);
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail<ValueError>("SGD: nesterov needs a momentum above 0 and no dampening");
  }
  if (parameters.empty()) fail<ValueError>("SGD: the list of parameters is empty");

  std::unordered_set<const detail::TensorBody*> seen;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& parameter = parameters[i];
    if (!parameter.defined() || !is_variable(parameter)) {
      fail<ValueError>("SGD: parameter ", i, " is not a variable, so it collects no gradient; make it with variable()");
    }
    if (seen.insert(&detail::body_of(parameter)).second) slots_.push_back({parameter, {}});
  }
}

void SGD::step() {
  const NoGrad no_grad;
  for (Slot& slot : slots_) {
    if (slot.parameter.has_grad()) slot.parameter -= options_.learning_rate * direction(slot);
  }
}

/// What the step follows for one parameter. It moves the velocity on.
Tensor SGD::direction(Slot& slot) const {
  Tensor gradient = slot.parameter.grad();
  if (options_.weight_decay != 0) gradient += options_.weight_decay * slot.parameter;
  if (options_.momentum == 0) return gradient;

  if (slot.velocity.defined()) {
    slot.velocity *= options_.momentum;
    slot.velocity += options_.dampening == 0 ? gradient : (1 - options_.dampening) * gradient;
  } else {
    slot.velocity = clone(gradient);
  }
  return options_.nesterov ? gradient + options_.momentum * slot.velocity : slot.velocity;
}

void SGD::clear_grad() const {
  for (const Slot& slot : slots_) slot.parameter.clear_grad();
}

void SGD::set_learning_rate(double rate) {
  check_setting("learning_rate", rate);
  options_.learning_rate = rate;
}

}  // namespace subgrad
