#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/functions.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/elementwise/power.hpp>
#include <subgrad/ops/elementwise/slope.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <numbers>

namespace subgrad {

using namespace detail;
using kernels::Elementwise;

namespace {

/// Not from 1 - x * x, which loses its digits next to -1 and 1.
Tensor asin_slope(const Tensor& x) { return rsqrt((1 - x) * (1 + x)); }

Tensor inverse_tanh(const Tensor& y) { return (log1p(y) - log1p(-y)) * 0.5; }

const Derivatives erf_derivatives{Elementwise::erf_gradient, [](const Tensor& x, const Tensor& g) {
                                    return times_slope(erf_derivatives, x, g * (clamped_to_tails(x) * -2));
                                  }};

const Derivatives atan_derivatives{Elementwise::atan_gradient, [](const Tensor& x, const Tensor& g) {
                                     return times_slope(atan_derivatives, x,
                                                        g * (times_slope(atan_derivatives, x, nan_to_num(x)) * -2));
                                   }};

Tensor sinh_second(const Tensor& x, const Tensor& g);
Tensor cosh_second(const Tensor& x, const Tensor& g);
constexpr Derivatives sinh_derivatives{Elementwise::sinh_gradient, sinh_second};
constexpr Derivatives cosh_derivatives{Elementwise::cosh_gradient, cosh_second};
Tensor sinh_second(const Tensor& x, const Tensor& g) { return times_slope(cosh_derivatives, x, g); }
Tensor cosh_second(const Tensor& x, const Tensor& g) { return times_slope(sinh_derivatives, x, g); }

/// An input, in the dtype that the result was computed in.
Tensor wide_input(const Backward& b, size_t input) { return cast(b.input(input), compute_dtype(b.grad().dtype())); }

/// How far the two inputs are from the origin.
Tensor radius_of(const Backward& b) { return hypot(wide_input(b, 0), b.input(1)); }

/// With 1 for the origin, where the gradients are then 0.
Tensor as_divisor(const Tensor& radius) { return where(radius == 0, 1, radius); }

void atan2_rule(Backward& all) {
  const Tensor radius = as_divisor(radius_of(all));
  all.give_each([&](const Backward& b) {
    return divisor_gradient(b.input(1 - b.index()), radius, b.index() == 0 ? -b.grad() : b.grad(), b.spec());
  });
}

/// g x / radius. Both forms keep that product in range.
void hypot_rule(Backward& all) {
  const Tensor radius = radius_of(all);
  const Tensor root = sqrt(Backward::may_fuse() ? radius : as_divisor(radius));
  all.give_each([&](const Backward& b) {
    const Tensor& x = b.input(b.index());
    if (!Backward::may_fuse()) return divisor_gradient(x, root, -b.grad(), b.spec());
    return fitted_map(Elementwise::direction, radius.dtype(), {x, radius, root, b.grad()}, b.spec());
  });
}

/// An op of two operands that is one loop with a floating result, and whose rule reads both.
Tensor planar_op(const char* name, Elementwise loop, const Operand& first, const Operand& second,
                 void (*rule)(Backward&)) {
  const auto run = [=](const Tensor& x, const Tensor& y) {
    Op op(name, {x, y});
    op.keep_inputs();
    return op.record(map(loop, floating_dtype(promote(x.dtype(), y.dtype())), {x, y}), rule);
  };
  return on_tensors(first, second, run, OutOfRange::widens);
}

}  // namespace

const Derivatives detail::tanh_derivatives{
    Elementwise::tanh_gradient,
    [](const Tensor& x, const Tensor& g) { return times_slope(tanh_derivatives, x, g * (tanh(x) * -2)); }, true};

const Derivatives detail::exp_derivatives{
    Elementwise::exp_gradient, [](const Tensor& x, const Tensor& g) { return times_slope(exp_derivatives, x, g); },
    true};

Tensor exp(const Tensor& x) {
  return floating_op("exp", Elementwise::exp, x, Keep::both,
                     [](const Backward& b) { return slope_rule(exp_derivatives, b, log); });
}

Tensor expm1(const Tensor& x) {
  // Not result + 1, which is 0 far sooner than the slope.
  return floating_op("expm1", Elementwise::expm1, x, Keep::input,
                     [](const Backward& b) { return slope_rule(exp_derivatives, b); });
}

Tensor log(const Tensor& x) {
  return floating_op("log", Elementwise::log, x, Keep::input, [](const Backward& b) { return b.grad() / b.input(); });
}

Tensor log1p(const Tensor& x) {
  return floating_op("log1p", Elementwise::log1p, x, Keep::input,
                     [](const Backward& b) { return fit_to(b.grad() / (widened(b.input()) + 1), b.spec()); });
}

// In both rules the constant is applied where it cannot cause an overflow.

Tensor log2(const Tensor& x) {
  return floating_op("log2", Elementwise::log2, x, Keep::input, [](const Backward& b) {
    return fit_to(b.grad() / widened(b.input()) * std::numbers::log2e, b.spec());
  });
}

Tensor log10(const Tensor& x) {
  return floating_op("log10", Elementwise::log10, x, Keep::input, [](const Backward& b) {
    return fit_to(widened(b.grad()) * std::numbers::log10e / b.input(), b.spec());
  });
}

Tensor sin(const Tensor& x) {
  return floating_op("sin", Elementwise::sin, x, Keep::input,
                     [](const Backward& b) { return fit_to(b.grad() * cos(widened(b.input())), b.spec()); });
}

Tensor cos(const Tensor& x) {
  return floating_op("cos", Elementwise::cos, x, Keep::input,
                     [](const Backward& b) { return fit_to(-b.grad() * sin(widened(b.input())), b.spec()); });
}

Tensor tan(const Tensor& x) {
  // A half type has rounded the result too far to be of use.
  return floating_op("tan", Elementwise::tan, x, is_half(x.dtype()) ? Keep::input : Keep::result,
                     [](const Backward& b) {
                       const Tensor y = item_size(b.spec().dtype) == 2 ? tan(widened(b.input())) : b.result();
                       return fit_to(b.grad() * (square(y) + 1), b.spec());
                     });
}

Tensor asin(const Tensor& x) {
  return floating_op("asin", Elementwise::asin, x, Keep::input,
                     [](const Backward& b) { return fit_to(b.grad() * asin_slope(widened(b.input())), b.spec()); });
}

Tensor acos(const Tensor& x) {
  return floating_op("acos", Elementwise::acos, x, Keep::input,
                     [](const Backward& b) { return fit_to(-b.grad() * asin_slope(widened(b.input())), b.spec()); });
}

Tensor atan(const Tensor& x) {
  return floating_op("atan", Elementwise::atan, x, Keep::input,
                     [](const Backward& b) { return slope_rule(atan_derivatives, b); });
}

Tensor atan2(const Operand& y, const Operand& x) { return planar_op("atan2", Elementwise::atan2, y, x, atan2_rule); }
Tensor hypot(const Operand& x, const Operand& y) { return planar_op("hypot", Elementwise::hypot, x, y, hypot_rule); }

Tensor sinh(const Tensor& x) {
  return floating_op("sinh", Elementwise::sinh, x, Keep::input,
                     [](const Backward& b) { return slope_rule(sinh_derivatives, b); });
}

Tensor cosh(const Tensor& x) {
  return floating_op("cosh", Elementwise::cosh, x, Keep::input,
                     [](const Backward& b) { return slope_rule(cosh_derivatives, b); });
}

Tensor tanh(const Tensor& x) {
  return floating_op("tanh", Elementwise::tanh, x, Keep::both,
                     [](const Backward& b) { return slope_rule(tanh_derivatives, b, inverse_tanh); });
}

Tensor asinh(const Tensor& x) {
  return floating_op("asinh", Elementwise::asinh, x, Keep::input,
                     [](const Backward& b) { return fit_to(b.grad() / hypot(widened(b.input()), 1), b.spec()); });
}

Tensor acosh(const Tensor& x) {
  return floating_op("acosh", Elementwise::acosh, x, Keep::input, [](const Backward& b) {
    const Tensor wide = widened(b.input());
    return fit_to(b.grad() / (sqrt(wide - 1) * sqrt(wide + 1)), b.spec());
  });
}

Tensor atanh(const Tensor& x) {
  return floating_op("atanh", Elementwise::atanh, x, Keep::input, [](const Backward& b) {
    const Tensor wide = widened(b.input());
    return fit_to(b.grad() / ((1 - wide) * (1 + wide)), b.spec());
  });
}

Tensor erf(const Tensor& x) {
  return floating_op("erf", Elementwise::erf, x, Keep::input,
                     [](const Backward& b) { return slope_rule(erf_derivatives, b); });
}

Tensor erfc(const Tensor& x) {
  return floating_op("erfc", Elementwise::erfc, x, Keep::input,
                     [](const Backward& b) { return times_slope(erf_derivatives, b.input(), -b.grad()); });
}

Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight) {
  const DType of_ends = promote(start.dtype(), end.dtype());
  if (weight.tensor() == nullptr) {
    // The number keeps the digits of float32 beside a half type.
    const DType dtype = floating_dtype(of_ends);
    const Tensor y = lerp(start, end, parameter(weight.number(), dtype));
    return y.dtype() == dtype ? y : cast(y, dtype);
  }
  const Tensor& w = *weight.tensor();
  Op op("lerp", {start, end, w});
  if (op.wants(0) || op.wants(1)) op.keep_input(2);
  if (op.wants(2)) op.keep_inputs();
  const DType dtype = floating_dtype(promote(of_ends, w.dtype()));
  return op.record(map(Elementwise::lerp, dtype, {start, end, w}), [](const Backward& b) {
    if (b.index() == 2) return fit_to(b.grad() * (wide_input(b, 1) - b.input(0)), b.spec());
    return fit_to(b.grad() * (b.index() == 0 ? 1 - wide_input(b, 2) : wide_input(b, 2)), b.spec());
  });
}

std::vector<OpRow> detail::function_rows() {
  return {
      floating_row("exp", "e to the power of x.", run_unary<exp>),
      floating_row("expm1", "exp(x) - 1, accurate near 0.", run_unary<expm1>),
      floating_row("log", "The natural logarithm.", run_unary<log>, Domain::positive),
      floating_row("log1p", "log(1 + x), accurate near 0.", run_unary<log1p>, Domain::positive),
      floating_row("log2", "The logarithm to base 2.", run_unary<log2>, Domain::positive),
      floating_row("log10", "The logarithm to base 10.", run_unary<log10>, Domain::positive),
      floating_row("sin", "The sine of an angle in radians.", run_unary<sin>),
      floating_row("cos", "The cosine of an angle in radians.", run_unary<cos>),
      floating_row("tan", "The tangent of an angle in radians.", run_unary<tan>, Domain::sine),
      floating_row("asin", "The angle from -pi/2 to pi/2 whose sine is x.", run_unary<asin>, Domain::sine),
      floating_row("acos", "The angle from 0 to pi whose cosine is x.", run_unary<acos>, Domain::sine),
      floating_row("atan", "The angle from -pi/2 to pi/2 whose tangent is x.", run_unary<atan>),
      {.name = "atan2",
       .summary = "The angle from -pi to pi of the point (x, y).",
       .inputs = {{"y", Domain::nonzero}, {"x"}},
       .run = run_binary<atan2>,
       .samples = {{{{3, 7}, {3, 7}}}, {{{2, 1, 3}, {4, 1}}}, {{Shape{}, Shape{5}}}},
       .result = {.dtype = infer::floating},
       .batch = batch::elementwise},
      giving(infer::floating, binary_row("hypot", "sqrt(x * x + y * y), without overflow.", run_binary<hypot>)),
      floating_row("sinh", "The hyperbolic sine.", run_unary<sinh>),
      floating_row("cosh", "The hyperbolic cosine.", run_unary<cosh>),
      floating_row("tanh", "The hyperbolic tangent.", run_unary<tanh>),
      floating_row("asinh", "The inverse of sinh.", run_unary<asinh>),
      floating_row("acosh", "The inverse of cosh that is not negative.", run_unary<acosh>, Domain::above_one),
      floating_row("atanh", "The inverse of tanh.", run_unary<atanh>, Domain::sine),
      floating_row("erf", "The error function.", run_unary<erf>),
      floating_row("erfc", "1 - erf(x), accurate in the tail.", run_unary<erfc>),
      {.name = "lerp",
       .summary = "start + weight * (end - start), exact at both ends.",
       .inputs = {{"start"}, {"end"}, {"weight"}},
       .run = [](Inputs x, const Attrs&) -> Outputs { return {lerp(x[0], x[1], x[2])}; },
       .samples = {{{{3, 7}, {3, 7}, {3, 7}}}, {{{4, 1}, {2, 1, 3}, Shape{}}}},
       .result = {.dtype = infer::floating},
       .batch = batch::elementwise},
  };
}

}  // namespace subgrad
