#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/activations.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/functions.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/elementwise/power.hpp>
#include <subgrad/ops/elementwise/slope.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/table/rows.hpp>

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

Tensor logit(const Tensor& y) { return log(y) - log1p(-y); }

/// 1 - 2 sigmoid(x), without the cancellation.
Tensor sigmoid_bend(const Tensor& x) { return tanh(x * -0.5); }

const Derivatives sigmoid_derivatives{
    Elementwise::sigmoid_gradient,
    [](const Tensor& x, const Tensor& g) { return times_slope(sigmoid_derivatives, x, g * sigmoid_bend(x)); }, true};

Tensor silu_second(const Tensor& x, const Tensor& g) {
  return times_slope(sigmoid_derivatives, x, g * (2 + tamed(x) * sigmoid_bend(x)));
}

Tensor gelu_second(const Tensor& x, const Tensor& g) {
  const Tensor squared = square(tamed(x));
  return times_slope(exp_derivatives, squared * -0.5, g * ((2 - squared) * kernels::normal_peak));
}

/// Of x sigmoid(z), where z is a cubic in x.
Tensor gelu_tanh_second(const Tensor& x, const Tensor& g) {
  const Tensor t = tamed(x);
  const Tensor bend = square(t) * kernels::gelu_cubic;
  const Tensor z = t * (bend + kernels::gelu_linear);
  const Tensor rise = bend * 3 + kernels::gelu_linear;
  return times_slope(sigmoid_derivatives, z, g * (rise * 2 + bend * 6 + t * square(rise) * sigmoid_bend(z)));
}

constexpr Derivatives silu_derivatives{Elementwise::silu_gradient, silu_second};
constexpr Derivatives gelu_derivatives{Elementwise::gelu_gradient, gelu_second};
constexpr Derivatives gelu_tanh_derivatives{Elementwise::gelu_tanh_gradient, gelu_tanh_second};

}  // namespace

const Derivatives detail::softplus_derivatives{Elementwise::softplus_gradient, [](const Tensor& x, const Tensor& g) {
                                                 return times_slope(sigmoid_derivatives, x, g);
                                               }};

Tensor relu(const Tensor& x) {
  Op op("relu", {x});
  op.keep_result();
  const Tensor zero = parameter(0, x.dtype());
  return op.record(map(Elementwise::maximum, x.dtype(), {x, zero}), [](const Backward& b) {
    const Tensor y = b.result();
    return Backward::may_fuse() ? map_gradient(Elementwise::pass_positive, {y, b.grad()}) : where(y <= 0, 0, b.grad());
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
  return floating_op("sigmoid", Elementwise::sigmoid, x, Keep::both,
                     [](const Backward& b) { return slope_rule(sigmoid_derivatives, b, logit); });
}

Tensor silu(const Tensor& x) {
  return floating_op("silu", Elementwise::silu, x, Keep::input,
                     [](const Backward& b) { return slope_rule(silu_derivatives, b); });
}

Tensor softplus(const Tensor& x) {
  return floating_op("softplus", Elementwise::softplus, x, Keep::input,
                     [](const Backward& b) { return slope_rule(softplus_derivatives, b); });
}

Tensor gelu(const Tensor& x, const GeluOptions& options) {
  Op op("gelu", {x}, {{"approximate", options.approximate}});
  op.keep_input();
  return op.record(
      map(options.approximate ? Elementwise::gelu_tanh : Elementwise::gelu, floating_dtype(x.dtype()), {x}),
      [options](const Backward& b) {
        return slope_rule(options.approximate ? gelu_tanh_derivatives : gelu_derivatives, b);
      });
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
       .result = {.dtype = infer::floating},
       .batch = batch::elementwise},
      floating_row("sigmoid", "1 / (1 + exp(-x)).", run_unary<sigmoid>),
      floating_row("silu", "x * sigmoid(x).", run_unary<silu>),
      floating_row("softplus", "log(1 + exp(x)), without overflow.", run_unary<softplus>),
      {.name = "gelu",
       .summary = "x times the normal distribution function of x, or its approximation by tanh.",
       .inputs = {{"x"}},
       .attrs = {attr("approximate", false)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {gelu(x[0], {a.flag("approximate")})}; },
       .samples = {{{{3, 7}}}, {{{3, 7}}, {{"approximate", true}}}},
       .result = {.dtype = infer::floating},
       .batch = batch::elementwise},
  };
}

}  // namespace subgrad
