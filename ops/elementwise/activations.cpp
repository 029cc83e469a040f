#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/activations.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/functions.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/elementwise/power.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <numbers>

namespace subgrad {

using namespace detail;
using kernels::Elementwise;

namespace {

/// `y` where `x` is above 0, and else `slope` times it.
Tensor leaked(const Tensor& x, const Tensor& y, double slope) {
  const DType dtype = floating_dtype(y.dtype());
  const Tensor factor = parameter(slope, dtype);
  return map(Elementwise::leak, dtype, {x, y, factor});
}

/// The slope of x sigmoid(z), where `stretch` is x dz/dx.
Tensor logistic_slope(const Tensor& z, const Tensor& stretch) { return sigmoid(z) * (1 + stretch * sigmoid(-z)); }

Tensor silu_slope(const Tensor& x) { return logistic_slope(x, x); }

Tensor gelu_slope(const Tensor& x) {
  return (1 + erf(x / std::numbers::sqrt2)) * 0.5 + x * exp(square(x) * -0.5) * kernels::normal_peak;
}

Tensor gelu_tanh_slope(const Tensor& x) {
  const Tensor linear = x * kernels::gelu_linear;
  const Tensor cubic = pow(x, 3) * kernels::gelu_cubic;
  return logistic_slope(linear + cubic, linear + cubic * 3);
}

/// The loop `op` of `x` and the upstream gradient, written over that gradient if nothing else can see it.
Tensor map_gradient(Elementwise op, const Tensor& x, const Tensor& g) {
  if (!is_exclusive(g)) return map(op, g.dtype(), {x, g});
  launch(kernels::Map{op, compute_dtype(g.dtype())}, {g}, {x, g});
  return g;
}

/// The rule of an activation that keeps its input: the loop `Fused`, or the gradient times `Slope`.
template <Elementwise Fused, Tensor (*Slope)(const Tensor&)>
Tensor smooth_gradient(const Backward& b) {
  const Tensor& g = b.grad();
  if (Backward::may_fuse()) return map_gradient(Fused, b.input(), g);
  // Every slope has reached its limit by 1000, while at infinity its formula would be inf times 0.
  return cast(g * Slope(clamp(cast(b.input(), compute_dtype(g.dtype())), -1000, 1000)), g.dtype());
}

}  // namespace

Tensor relu(const Tensor& x) {
  Op op("relu", {x});
  op.keep_result();
  const Tensor zero = parameter(0, x.dtype());
  return op.record(map(Elementwise::maximum, x.dtype(), {x, zero}), [](const Backward& b) {
    const Tensor y = b.result();
    return Backward::may_fuse() ? map_gradient(Elementwise::pass_positive, y, b.grad()) : where(y <= 0, 0, b.grad());
  });
}

Tensor leaky_relu(const Tensor& x, const LeakyReluOptions& options) {
  Op op("leaky_relu", {x}, {{"slope", options.slope}});
  op.keep_input();
  return op.record(leaked(x, x, options.slope), [slope = options.slope](const Backward& b) {
    return Backward::may_fuse() ? leaked(b.input(), b.grad(), slope) : where(b.input() > 0, b.grad(), b.grad() * slope);
  });
}

Tensor sigmoid(const Tensor& x) {
  return floating_op("sigmoid", Elementwise::sigmoid, x, Keep::result, [](const Backward& b) {
    const Tensor y = b.result();
    return Backward::may_fuse() ? map_gradient(Elementwise::sigmoid_gradient, y, b.grad()) : b.grad() * (y * (1 - y));
  });
}

Tensor silu(const Tensor& x) {
  return floating_op("silu", Elementwise::silu, x, Keep::input,
                     smooth_gradient<Elementwise::silu_gradient, silu_slope>);
}

Tensor softplus(const Tensor& x) {
  return floating_op("softplus", Elementwise::softplus, x, Keep::input,
                     smooth_gradient<Elementwise::softplus_gradient, sigmoid>);
}

Tensor gelu(const Tensor& x, const GeluOptions& options) {
  Op op("gelu", {x}, {{"approximate", options.approximate}});
  op.keep_input();
  const DType dtype = floating_dtype(x.dtype());
  if (options.approximate)
    return op.record(map(Elementwise::gelu_tanh, dtype, {x}),
                     smooth_gradient<Elementwise::gelu_tanh_gradient, gelu_tanh_slope>);
  return op.record(map(Elementwise::gelu, dtype, {x}), smooth_gradient<Elementwise::gelu_gradient, gelu_slope>);
}

std::vector<OpRow> detail::activation_rows() {
  return {
      unary_row("relu", "max(x, 0); the slope at 0 is 0.", run_unary<relu>),
      {.name = "leaky_relu",
       .summary = "x above 0, else slope * x.",
       .inputs = {{"x"}},
       .attrs = {attr("slope", 0.01)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {leaky_relu(x[0], {a.real("slope")})}; },
       .samples = {{{{3, 7}}}, {{Shape{5}}, {{"slope", -0.5}}}},
       .result = {.dtype = infer::floating}},
      floating_row("sigmoid", "1 / (1 + exp(-x)).", run_unary<sigmoid>),
      floating_row("silu", "x * sigmoid(x).", run_unary<silu>),
      floating_row("softplus", "log(1 + exp(x)), without overflow.", run_unary<softplus>),
      {.name = "gelu",
       .summary = "x times the normal distribution function of x, or its approximation by tanh.",
       .inputs = {{"x"}},
       .attrs = {attr("approximate", false)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {gelu(x[0], {a.flag("approximate")})}; },
       .samples = {{{{3, 7}}}, {{{3, 7}}, {{"approximate", true}}}},
       .result = {.dtype = infer::floating}},
  };
}

}  // namespace subgrad
