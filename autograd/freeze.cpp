#include <subgrad/autograd/engine/variable.hpp>
#include <subgrad/autograd/freeze.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <utility>

namespace subgrad {

using namespace detail;

namespace {

void check_parameter(const Tensor& x, const char* caller) {
  if (is_variable(x) || is_frozen(x)) return;
  fail<AutogradError>(caller, ": the tensor is ", x.requires_grad() ? "the result of an op" : "not tracked",
                      "; make it with sg::variable");
}

}  // namespace

// Freezing is the one change made to a body that has several handles: a tied layer and an optimizer must both see it.
// The variable's node is only set aside, because tapes that were recorded earlier lead to it.
void freeze(const Tensor& x) {
  check_parameter(x, "freeze");
  if (is_frozen(x)) return;
  static_cast<Variable*>(node_of(x))->set_frozen(true);
  body_of(x).frozen = std::exchange(body_of(x).history, {});
}

void unfreeze(const Tensor& x) {
  check_parameter(x, "unfreeze");
  if (!is_frozen(x)) return;
  body_of(x).history = std::exchange(body_of(x).frozen, {});
  static_cast<Variable*>(node_of(x))->set_frozen(false);
}

bool is_frozen(const Tensor& x) { return static_cast<bool>(body_of(x).frozen); }

}  // namespace subgrad
