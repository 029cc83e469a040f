#include <subgrad/autograd/freeze.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <limits>

namespace subgrad {

using namespace detail;

namespace {

// Freezing is the one change made to a body that has several handles: a tied layer and an optimizer must both see it.
// A body without a history has no use for its output number, so that holds the mark.
constexpr uint32_t frozen_mark = std::numeric_limits<uint32_t>::max();

void check_parameter(const Tensor& x, const char* caller) {
  if (is_variable(x) || is_frozen(x)) return;
  fail<AutogradError>(caller, ": the tensor is ", x.requires_grad() ? "the result of an op" : "not tracked",
                      "; make it with sg::variable");
}

}  // namespace

void freeze(const Tensor& x) {
  check_parameter(x, "freeze");
  body_of(x).history = {};
  body_of(x).output = frozen_mark;
}

void unfreeze(const Tensor& x) {
  check_parameter(x, "unfreeze");
  if (!is_frozen(x)) return;
  const Tensor leaf = variable(x);
  body_of(x).history = body_of(leaf).history;
  body_of(x).output = 0;
}

bool is_frozen(const Tensor& x) { return !x.requires_grad() && body_of(x).output == frozen_mark; }

}  // namespace subgrad
