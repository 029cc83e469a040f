#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/launch.hpp>

namespace subgrad::detail {
namespace {

void add_into(const Tensor& out, const Tensor& x, const Tensor& y) {
  launch(kernels::Map{kernels::Elementwise::add, compute_dtype(out.dtype())}, {out}, {x, y});
}

Tensor recorded_sum(const Tensor& x, const Tensor& y) {
  Op op("add", {x, y});
  Tensor sum = uninitialized(x.shape(), x.dtype());
  add_into(sum, x, y);
  return op.record(std::move(sum), [](const Backward& b) { return b.grad(); });
}

}  // namespace

void accumulate(Tensor& total, Tensor gradient) {
  if (!total.defined()) {
    total = std::move(gradient);
    return;
  }
  if (!is_exclusive(total)) std::swap(total, gradient);
  if (!grad_enabled() && is_exclusive(total)) return add_into(total, total, gradient);
  total = recorded_sum(total, gradient);
}

Tensor moved_to(Device device, const Tensor& x) {
  Op op("to", {x});
  // Graphs and cases name no device, so to them it is a copy.
  if (OpCall* const observed = op.observed_call()) observed->name = "clone";
  // The sweep takes each gradient to the device of its tensor.
  return op.record(x.device() == device ? alias_of(x) : copy_on(device, x), [](const Backward& b) { return b.grad(); });
}

const Tensor* writable_total() {
  const Tensor* const total = running_total;
  return total != nullptr && !grad_enabled() && total->defined() && is_exclusive(*total) ? total : nullptr;
}

void add_in_place(const Tensor& view, const Tensor& part) { add_into(view, view, part); }

}  // namespace subgrad::detail
