#include <subgrad/autograd/engine/nan_check.hpp>
#include <subgrad/autograd/freeze.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/placeholder.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/core/trace_watch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/shape/assign.hpp>

namespace subgrad {

using namespace detail;

namespace {

/// Checks that `x` can be written, and counts the write.
void begin_write(const Tensor& x, const Operand& values) {
  if (grad_enabled() && (x.requires_grad() || (values.tensor() != nullptr && values.tensor()->requires_grad()))) {
    fail<AutogradError>("a write in place cannot be recorded; with tracked tensors, do it under NoGrad");
  }
  for (size_t axis = 0; axis < x.shape().size(); ++axis) {
    if (x.strides()[axis] == 0 && x.shape()[axis] > 1 && x.numel() > 0) {
      fail<ValueError>("the target is broadcast along axis ", axis, ", so its elements share memory; clone it first");
    }
  }
  body_of(x).storage->mark_written();
  if (Capture* const capture = Capture::active()) capture->on_write(x);
}

void combine_in_place(const char* name, Tensor (*op)(const Operand&, const Operand&), const Tensor& x,
                      const Operand& y) {
  const ErrorName named(name);
  const Tensor result = op(x, y);
  if (traits_of(result.dtype()).kind > traits_of(x.dtype()).kind)
    fail<DTypeError>("the result is ", result.dtype(), ", which the target, of ", x.dtype(), ", cannot hold");
  assign(x, result);
}

Tensor& update(const char* name, Tensor& x, const Tensor& updated) {
  if (checks_nans && is_frozen(x)) {
    fail<AutogradError>("a compound assignment to a frozen parameter of shape ", x.shape(),
                        " rebinds the handle and leaves the parameter as it is; to change it, call sg::", name,
                        "_in_place, and to rebind, write x = sg::", name, "(x, y)");
  }
  if (!is_variable(x)) return x = updated;
  assign(x, updated);
  return x;
}

}  // namespace

void assign(const Tensor& x, const Operand& values) {
  if (is_placeholder(x)) return;
  if (TraceWatch* const watch = TraceWatch::active) watch->on_write(x, values.tensor());
  const ErrorName name("assign");
  const TracePause unwatched;
  if (values.tensor() == nullptr) {
    if (!values.number().fits(x.dtype())) fail<ValueError>(values.number(), " does not fit ", x.dtype());
    begin_write(x, values);
    return fill(x, values.number());
  }
  const Tensor& given = *values.tensor();
  const Storage& from = *body_of(given).storage;
  const Storage& to = *body_of(x).storage;
  const bool may_overlap = &from == &to || from.is_borrowed() || to.is_borrowed();
  const Tensor source = may_overlap ? copy_of(given, given.dtype()) : given;
  static_cast<void>(layout_of(source).broadcast(x.shape()));  // which refuses a shape that does not fit
  begin_write(x, values);
  copy_into(x, source);
}

void detail::declare_write(const Tensor& x) {
  if (TraceWatch* const watch = TraceWatch::active) watch->on_write(x, nullptr);
  begin_write(x, 0);
}

void* Tensor::writable_data(DType wanted) const {
  {
    const TracePause only_written;
    typed_data(wanted);
  }
  const ErrorName name("mutable_data");
  declare_write(*this);
  return body().data;
}

void add_in_place(const Tensor& x, const Operand& y) { combine_in_place("add_in_place", add, x, y); }
void sub_in_place(const Tensor& x, const Operand& y) { combine_in_place("sub_in_place", sub, x, y); }
void mul_in_place(const Tensor& x, const Operand& y) { combine_in_place("mul_in_place", mul, x, y); }
void div_in_place(const Tensor& x, const Operand& y) { combine_in_place("div_in_place", div, x, y); }

Tensor& operator+=(Tensor& x, const Operand& y) { return update("add", x, x + y); }
Tensor& operator-=(Tensor& x, const Operand& y) { return update("sub", x, x - y); }
Tensor& operator*=(Tensor& x, const Operand& y) { return update("mul", x, x * y); }
Tensor& operator/=(Tensor& x, const Operand& y) { return update("div", x, x / y); }

}  // namespace subgrad
