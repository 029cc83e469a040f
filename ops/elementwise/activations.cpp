#include <subgrad/core/launch.hpp>
#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/activations.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/functions.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/elementwise/power.hpp>
#include <subgrad/ops/elementwise/slope.hpp>
#include <subgrad/ops/nn/softmax.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/views.hpp>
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
  return times_slope(sigmoid_derivatives, x, g * (2 + clamped_to_tails(x) * sigmoid_bend(x)));
}

Tensor gelu_second(const Tensor& x, const Tensor& g) {
  const Tensor squared = square(clamped_to_tails(x));
  return times_slope(exp_derivatives, squared * -0.5, g * ((2 - squared) * kernels::normal_peak));
}

/// Of x sigmoid(z), where z is a cubic in x.
Tensor gelu_tanh_second(const Tensor& x, const Tensor& g) {
  const Tensor t = clamped_to_tails(x);
  const Tensor bend = square(t) * kernels::gelu_cubic;
  const Tensor z = t * (bend + kernels::gelu_linear);
  const Tensor rise = bend * 3 + kernels::gelu_linear;
  return times_slope(sigmoid_derivatives, z, g * (rise * 2 + bend * 6 + t * square(rise) * sigmoid_bend(z)));
}

constexpr Derivatives silu_derivatives{Elementwise::silu_gradient, silu_second};
constexpr Derivatives gelu_derivatives{Elementwise::gelu_gradient, gelu_second};
constexpr Derivatives gelu_tanh_derivatives{Elementwise::gelu_tanh_gradient, gelu_tanh_second};

Tensor mish_second(const Tensor& x, const Tensor& g) {
  const Tensor soft = softplus(x);
  const Tensor bend = 2 + clamped_to_tails(x) * (1 - sigmoid(x) * (1 + 2 * tanh(soft)));
  return times_slope(tanh_derivatives, soft, times_slope(softplus_derivatives, x, g * bend));
}

Tensor softsign_second(const Tensor& x, const Tensor& g) {
  const Tensor divisor = abs(x) + 1;
  return g / divisor / divisor / divisor * (sign(x) * -2);
}

/// g times `slope` e^(x / width) where x is not above 0, and else `above`.
Tensor exponential_side(const Tensor& x, const Tensor& g, double slope, double width, const Operand& above) {
  // The side not taken must not overflow, or its gradient would be NaN.
  const Tensor exponent = clamp(widened(x), {.max = 0}) / width;
  return where(x > 0, above, times_slope(exp_derivatives, exponent, widened(g)) * slope);
}

constexpr Derivatives mish_derivatives{Elementwise::mish_gradient, mish_second};
constexpr Derivatives softsign_derivatives{Elementwise::softsign_gradient, softsign_second};
constexpr Derivatives selu_derivatives{Elementwise::selu_gradient, [](const Tensor& x, const Tensor& g) {
                                         return exponential_side(x, g, kernels::selu_depth, 1, 0);
                                       }};
constexpr Derivatives log_sigmoid_derivatives{Elementwise::log_sigmoid_gradient, [](const Tensor& x, const Tensor& g) {
                                                return times_slope(sigmoid_derivatives, x, -g);
                                              }};

/// scale x above 0, else depth (e^(x / width) - 1).
Tensor exponential_unit(const Tensor& x, double scale, double depth, double width) {
  const DType dtype = floating_dtype(x.dtype());
  const Tensor numbers[] = {parameter(scale, dtype), parameter(depth, dtype), parameter(width, dtype)};
  return map(Elementwise::elu, dtype, {x, numbers[0], numbers[1], numbers[2]});
}

Tensor record_elu(Op& op, const Tensor& x, double depth, double width) {
  op.keep_input();
  return op.record(exponential_unit(x, 1, depth, width), [slope = depth / width, width](const Backward& b) {
    const Tensor& g = b.grad();
    if (!Backward::may_fuse()) return fit_to(exponential_side(b.input(), g, slope, width, g), b.spec());
    const Tensor numbers[] = {parameter(slope, g.dtype()), parameter(width, g.dtype())};
    return map_gradient(Elementwise::elu_gradient, {b.input(), numbers[0], numbers[1], g});
  });
}

std::vector<Tensor> halves(const Tensor& x, int64_t axis) { return split(x, Ints::filled(2, x.size(axis) / 2), axis); }

/// The gradient of `gate` in `value` sigmoid(`gate`).
Tensor gate_gradient(const Tensor& gate, const Tensor& value, const Tensor& g) {
  if (Backward::may_fuse()) return map(Elementwise::gate_gradient, g.dtype(), {gate, value, g});
  // As in the loop, the larger factor goes first, and far out two large ones each take the slope at half the gate.
  const Tensor is_larger = abs(value) > abs(g);
  const Tensor first = widened(where(is_larger, value, g));
  const Tensor second = widened(where(is_larger, g, value));
  const Tensor is_far = logical_and(abs(gate) > 80, abs(second) > 1);
  const Tensor place = where(is_far, gate / 2, gate);
  return cast(times_slope(sigmoid_derivatives, place, first) *
                  where(is_far, times_slope(sigmoid_derivatives, place, second), second),
              g.dtype());
}

MaybeShape glu_shape(const PartialCall& call) {
  if (call.is_pending("axis")) return infer::any_sizes(call.rank());
  const int64_t axis = call.attrs.integer("axis");
  return infer::with(call.x(), axis, call.size(0, axis) == any_size ? any_size : call.size(0, axis) / 2);
}

OpRow elu_row(const char* name, const char* summary, Run run) {
  return {.name = name,
          .summary = summary,
          .inputs = {{"x"}},
          .attrs = {attr("alpha", 1.0)},
          .run = run,
          .samples = {{{{3, 7}}}, {{Shape{5}}, {{"alpha", 0.5}}}},
          .result = {.dtype = infer::floating},
          .batch = batch::elementwise};
}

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

Tensor elu(const Tensor& x, const EluOptions& options) {
  Op op("elu", {x}, {{"alpha", options.alpha}});
  return record_elu(op, x, options.alpha, 1);
}

Tensor celu(const Tensor& x, const EluOptions& options) {
  Op op("celu", {x}, {{"alpha", options.alpha}});
  if (options.alpha == 0) fail<ValueError>("alpha must not be 0");
  return record_elu(op, x, options.alpha, options.alpha);
}

Tensor selu(const Tensor& x) {
  Op op("selu", {x});
  op.keep_input();
  return op.record(exponential_unit(x, kernels::selu_scale, kernels::selu_depth, 1),
                   [](const Backward& b) { return slope_rule(selu_derivatives, b); });
}

Tensor mish(const Tensor& x) {
  return floating_op("mish", Elementwise::mish, x, Keep::input,
                     [](const Backward& b) { return slope_rule(mish_derivatives, b); });
}

Tensor softsign(const Tensor& x) {
  return floating_op("softsign", Elementwise::softsign, x, Keep::input,
                     [](const Backward& b) { return slope_rule(softsign_derivatives, b); });
}

Tensor log_sigmoid(const Tensor& x) {
  return floating_op("log_sigmoid", Elementwise::log_sigmoid, x, Keep::input,
                     [](const Backward& b) { return slope_rule(log_sigmoid_derivatives, b); });
}

Tensor tanhshrink(const Tensor& x) {
  return floating_op("tanhshrink", Elementwise::tanhshrink, x, Keep::input, [](const Backward& b) {
    const Tensor root = tanh(widened(b.input()));
    return fit_to(b.grad() * root * root, b.spec());
  });
}

Tensor glu(const Tensor& x, int64_t axis) {
  Op op("glu", {x}, {{"axis", axis}});
  if (x.size(axis) % 2 != 0) fail<ShapeError>("axis ", axis, " of shape ", x.shape(), " cannot be halved");
  op.keep_input();
  const std::vector<Tensor> parts = halves(x, axis);
  // The slope of softplus is the sigmoid.
  Tensor y = map(Elementwise::softplus_gradient, floating_dtype(x.dtype()), {parts[1], parts[0]});
  return op.record(std::move(y), [axis](const Backward& b) {
    const std::vector<Tensor> both = halves(b.input(), axis);
    return concat({times_slope(softplus_derivatives, both[1], b.grad()), gate_gradient(both[1], both[0], b.grad())},
                  axis);
  });
}

Tensor softmin(const Tensor& x, int64_t axis) {
  if (autocast_widens({x})) return softmin(as_float32(x), axis);
  ComposedOp op("softmin", {x}, {{"axis", axis}});
  return op.result(softmax(-(is_floating(x.dtype()) ? x : as_float32(x)), axis));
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
      elu_row("elu", "x above 0, else alpha * (exp(x) - 1).",
              [](Inputs x, const Attrs& a) -> Outputs { return {elu(x[0], {a.real("alpha")})}; }),
      elu_row("celu", "x above 0, else alpha * (exp(x / alpha) - 1).",
              [](Inputs x, const Attrs& a) -> Outputs { return {celu(x[0], {a.real("alpha")})}; }),
      floating_row("selu", "1.0507 times elu with an alpha of 1.6733.", run_unary<selu>),
      floating_row("mish", "x * tanh(softplus(x)).", run_unary<mish>),
      floating_row("softsign", "x / (1 + |x|).", run_unary<softsign>),
      floating_row("log_sigmoid", "log(sigmoid(x)), without overflow.", run_unary<log_sigmoid>),
      floating_row("tanhshrink", "x - tanh(x), accurate near 0.", run_unary<tanhshrink>),
      {.name = "glu",
       .summary = "The first half of an axis times the sigmoid of the second.",
       .inputs = {{"x"}},
       .attrs = {attr("axis", -1)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {glu(x[0], a.integer("axis"))}; },
       .samples = {{{{3, 6}}}, {{{4, 3, 2}}, {{"axis", 0}}}},
       .result = {glu_shape, infer::floating},
       .batch = batch::along_axes},
      {.name = "softmin",
       .summary = "The softmax of -x.",
       .inputs = {{"x"}},
       .attrs = {attr("axis", -1)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {softmin(x[0], a.integer("axis"))}; },
       .samples = {{{{3, 7}}}, {{{4, 3, 2}}, {{"axis", 0}}}},
       .result = {infer::first_shape, infer::floating},
       .batch = batch::along_axes},
  };
}

}  // namespace subgrad
