#include <subgrad/core/launch.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/reduce/scan_axis.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/views.hpp>

namespace subgrad::detail {

Tensor ScanAxis::first(const Tensor& x) const {
  return reverse ? slice(x, signed_axis(), -1) : slice(x, signed_axis(), 0, 1);
}

Tensor ScanAxis::all_but_last(const Tensor& x) const {
  return reverse ? slice(x, signed_axis(), 1) : slice(x, signed_axis(), 0, -1);
}

Tensor ScanAxis::after_zeros(const Tensor& x, int64_t count) const {
  const Ints none = Ints::filled(x.shape().size(), 0);
  Ints border = none;
  border[axis] = count;
  return reverse ? pad(x, none, border) : pad(x, border, none);
}

Tensor run_scan(kernels::Scan how, const Tensor& x, int64_t axis, DType dtype) {
  how.axis = checked_axis(axis, x.shape());
  const Tensor terms = dense(cast_for_kernel(x, dtype), compute_dtype(dtype));
  const Tensor totals = uninitialized_like(layout_of(x), terms.dtype());
  launch(how, {totals}, {terms});
  return dense(totals, dtype);
}

Tensor run_recurrence(kernels::Recurrence kind, DType dtype, InputList inputs, ScanAxis along) {
  Tensor result = uninitialized(inputs.begin()->get().shape(), dtype);
  SmallVector<kernels::Array, 3> arrays;
  for (const Tensor& input : inputs) arrays.push_back(array_of(input));
  const kernels::Array out = array_of(result);
  kernels::launch({kernels::Recur{kind, along.axis, along.reverse}, {&out, 1}, arrays});
  return result;
}

Tensor run_exclusive(kernels::Recurrence kind, DType dtype, const Tensor& x, ScanAxis along, Scalar identity) {
  Tensor result = uninitialized(x.shape(), dtype);
  fill(along.first(result), identity);
  launch(kernels::Recur{kind, along.axis, along.reverse}, {along.all_but_first(result)}, {along.all_but_last(x)});
  return result;
}

Tensor scan_gradient(const Backward& b, ScanAxis along, bool exclusive,
                     FunctionRef<Tensor(const Tensor&, const Tensor&)> rule) {
  const Tensor& x = b.input();
  if (!exclusive || x.numel() == 0) return cast(rule(x, b.grad()), x.dtype());
  // The last element feeds no result, and the first result depends on no element.
  const Tensor dx = rule(along.all_but_last(x), along.all_but_first(b.grad()));
  return along.turned().after_zeros(cast(dx, x.dtype()), 1);
}

}  // namespace subgrad::detail
