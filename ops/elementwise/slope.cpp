#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/elementwise/slope.hpp>

#include <limits>

namespace subgrad::detail {
namespace {

/// `result` is undefined if the loop is to do without it.
template <class Run>
Tensor run_slope(const Derivatives& f, const Tensor& x, const Tensor& result, const Tensor& g, Run run) {
  if (!f.takes_result) return run({x, g});
  const Tensor y = result.defined() ? result : parameter(std::numeric_limits<double>::quiet_NaN(), g.dtype());
  return run({x, y, g});
}

Tensor gradient_at(const Derivatives& f, const Tensor& x, const Tensor& result, const Tensor& g) {
  if (!Backward::may_fuse()) return times_slope(f, x, g);
  return run_slope(f, x, result, g, [&](InputList inputs) { return map_gradient(f.first, inputs); });
}

}  // namespace

Tensor times_slope(const Derivatives& f, const Tensor& x, const Tensor& g) {
  Op op("times_slope", {x, g});
  op.repeat_by([&f](const std::vector<Tensor>& others) { return std::vector{times_slope(f, others[0], others[1])}; });
  op.keep_input(0);
  if (op.wants(0)) op.keep_input(1);
  return op.record(run_slope(f, x, {}, g, [&](InputList inputs) { return map(f.first, g.dtype(), inputs); }),
                   [&f](const Backward& b) {
                     if (b.index() == 1) return fit_to(times_slope(f, b.input(0), b.grad()), b.spec());
                     return fit_to(f.second(widened(b.input(0)), widened(b.input(1)) * b.grad()), b.spec());
                   });
}

Tensor slope_rule(const Derivatives& f, const Backward& b) { return gradient_at(f, b.input(), {}, b.grad()); }

Tensor slope_rule(const Derivatives& f, const Backward& b, Tensor (*inverse)(const Tensor&)) {
  const Tensor y = b.result();
  const Tensor x = input_or(b, [&] { return inverse(widened(y)); });
  // A half type has rounded the result too far to be of use.
  return gradient_at(f, x, y.dtype() == compute_dtype(y.dtype()) ? y : Tensor(), b.grad());
}

Tensor divisor_gradient(const Tensor& x, const Tensor& y, const Tensor& g, const Spec& input) {
  Op op("divisor_gradient", {x, y, g});
  op.repeat_by([input](const std::vector<Tensor>& others) {
    Spec wide = input;
    wide.dtype = others[1].dtype();
    return std::vector{divisor_gradient(others[0], others[1], others[2], wide)};
  });
  op.keep_inputs();
  const DType dtype = promote(promote(x.dtype(), y.dtype()), g.dtype());
  return op.record(fitted_map(kernels::Elementwise::divisor_gradient, dtype, {x, y, g}, input), [](const Backward& b) {
    if (b.index() == 0) return divisor_gradient(b.grad(), b.input(1), b.input(2), b.spec());
    if (b.index() == 2) return divisor_gradient(b.input(0), b.input(1), b.grad(), b.spec());
    return divisor_gradient(b.input(0), b.input(1), widened(b.grad()) * -2 / b.input(1) * b.input(2), b.spec());
  });
}

Tensor map_gradient(kernels::Elementwise op, InputList inputs) {
  const Tensor& g = *(inputs.end() - 1);
  if (!is_overwritable(g) || layout_of(g).is_channels_last() != layout_of(*inputs.begin()).is_channels_last())
    return map(op, g.dtype(), inputs);
  map_into(g, {op, compute_dtype(g.dtype())}, inputs);
  return g;
}

Tensor clamped_to_tails(const Tensor& x) { return clamp(x, -2000, 2000); }

}  // namespace subgrad::detail
