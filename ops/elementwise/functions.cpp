#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/functions.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/power.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <numbers>

namespace subgrad {

using namespace detail;
using kernels::Elementwise;

namespace {

/// Not from 1 - x * x, which loses its digits next to -1 and 1.
Tensor asin_slope(const Tensor& x) { return rsqrt((1 - x) * (1 + x)); }

}  // namespace

Tensor exp(const Tensor& x) {
  return floating_op("exp", Elementwise::exp, x, Keep::result, [](const Backward& b) { return b.grad() * b.result(); });
}

Tensor expm1(const Tensor& x) {
  // Not result + 1, which is 0 far sooner than the slope.
  return floating_op("expm1", Elementwise::expm1, x, Keep::input,
                     [](const Backward& b) { return b.grad() * exp(b.input()); });
}

Tensor log(const Tensor& x) {
  return floating_op("log", Elementwise::log, x, Keep::input, [](const Backward& b) { return b.grad() / b.input(); });
}

Tensor log1p(const Tensor& x) {
  return floating_op("log1p", Elementwise::log1p, x, Keep::input,
                     [](const Backward& b) { return b.grad() / (b.input() + 1); });
}

Tensor sin(const Tensor& x) {
  return floating_op("sin", Elementwise::sin, x, Keep::input,
                     [](const Backward& b) { return b.grad() * cos(b.input()); });
}

Tensor cos(const Tensor& x) {
  return floating_op("cos", Elementwise::cos, x, Keep::input,
                     [](const Backward& b) { return -b.grad() * sin(b.input()); });
}

Tensor asin(const Tensor& x) {
  return floating_op("asin", Elementwise::asin, x, Keep::input,
                     [](const Backward& b) { return b.grad() * asin_slope(b.input()); });
}

Tensor acos(const Tensor& x) {
  return floating_op("acos", Elementwise::acos, x, Keep::input,
                     [](const Backward& b) { return -b.grad() * asin_slope(b.input()); });
}

Tensor atan(const Tensor& x) {
  return floating_op("atan", Elementwise::atan, x, Keep::input,
                     [](const Backward& b) { return b.grad() / (1 + square(b.input())); });
}

Tensor tanh(const Tensor& x) {
  return floating_op("tanh", Elementwise::tanh, x, Keep::result, [](const Backward& b) {
    const Tensor y = b.result();
    return Backward::may_fuse() ? map(Elementwise::tanh_gradient, y.dtype(), {y, b.grad()})
                                : b.grad() * (1 - square(y));
  });
}

Tensor erf(const Tensor& x) {
  return floating_op("erf", Elementwise::erf, x, Keep::input, [](const Backward& b) {
    return b.grad() * (exp(-square(b.input())) * (2 * std::numbers::inv_sqrtpi));
  });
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
