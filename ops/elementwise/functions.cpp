#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/functions.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/elementwise/power.hpp>
#include <subgrad/ops/elementwise/slope.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Elementwise;

namespace {

/// Not from 1 - x * x, which loses its digits next to -1 and 1.
Tensor asin_slope(const Tensor& x) { return rsqrt((1 - x) * (1 + x)); }

Tensor inverse_tanh(const Tensor& y) { return (log1p(y) - log1p(-y)) * 0.5; }

const Derivatives tanh_derivatives{
    Elementwise::tanh_gradient,
    [](const Tensor& x, const Tensor& g) { return times_slope(tanh_derivatives, x, g * (tanh(x) * -2)); }, true};

const Derivatives erf_derivatives{Elementwise::erf_gradient, [](const Tensor& x, const Tensor& g) {
                                    return times_slope(erf_derivatives, x, g * (tamed(x) * -2));
                                  }};

const Derivatives atan_derivatives{Elementwise::atan_gradient, [](const Tensor& x, const Tensor& g) {
                                     return times_slope(atan_derivatives, x,
                                                        g * (times_slope(atan_derivatives, x, nan_to_num(x)) * -2));
                                   }};

}  // namespace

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

Tensor sin(const Tensor& x) {
  return floating_op("sin", Elementwise::sin, x, Keep::input,
                     [](const Backward& b) { return fit_to(b.grad() * cos(widened(b.input())), b.spec()); });
}

Tensor cos(const Tensor& x) {
  return floating_op("cos", Elementwise::cos, x, Keep::input,
                     [](const Backward& b) { return fit_to(-b.grad() * sin(widened(b.input())), b.spec()); });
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

Tensor tanh(const Tensor& x) {
  return floating_op("tanh", Elementwise::tanh, x, Keep::both,
                     [](const Backward& b) { return slope_rule(tanh_derivatives, b, inverse_tanh); });
}

Tensor erf(const Tensor& x) {
  return floating_op("erf", Elementwise::erf, x, Keep::input,
                     [](const Backward& b) { return slope_rule(erf_derivatives, b); });
}

std::vector<OpRow> detail::function_rows() {
  return {
      floating_row("exp", "e to the power of x.", run_unary<exp>),
      floating_row("expm1", "exp(x) - 1, accurate near 0.", run_unary<expm1>),
      floating_row("log", "The natural logarithm.", run_unary<log>, Domain::positive),
      floating_row("log1p", "log(1 + x), accurate near 0.", run_unary<log1p>, Domain::positive),
      floating_row("sin", "The sine of an angle in radians.", run_unary<sin>),
      floating_row("cos", "The cosine of an angle in radians.", run_unary<cos>),
      floating_row("asin", "The angle from -pi/2 to pi/2 whose sine is x.", run_unary<asin>, Domain::sine),
      floating_row("acos", "The angle from 0 to pi whose cosine is x.", run_unary<acos>, Domain::sine),
      floating_row("atan", "The angle from -pi/2 to pi/2 whose tangent is x.", run_unary<atan>),
      floating_row("tanh", "The hyperbolic tangent.", run_unary<tanh>),
      floating_row("erf", "The error function.", run_unary<erf>),
  };
}

}  // namespace subgrad
