#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/functions.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/elementwise/power.hpp>
#include <subgrad/ops/elementwise/slope.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <limits>

namespace subgrad {

using namespace detail;
using kernels::Elementwise;

namespace {

Tensor square_gradient(const Backward& b) {
  const Tensor& g = b.grad();
  if (!Backward::may_fuse()) return fit_to(widened(g) * b.input() * 2, b.spec());
  const Tensor two = parameter(2, g.dtype());
  return map(Elementwise::triple_product, g.dtype(), {b.input(), g, two});
}

const Derivatives rsqrt_derivatives{
    Elementwise::rsqrt_gradient,
    [](const Tensor& x, const Tensor& g) { return times_slope(rsqrt_derivatives, x, g / x * -1.5); }, true};

Tensor inverse_square(const Tensor& y) { return pow(y, -2); }

Tensor integer_power(const Tensor& x, const Tensor& y, DType dtype) {
  require_number(dtype);
  if (is_integer(y.dtype())) {
    check_range(as_int64(y), {0, INT64_MAX, [](Scalar exponent, Details /*details*/) {
                                fail<ValueError>("an integer cannot have the negative exponent ", exponent,
                                                 "; make either operand floating");
                              }});
  }
  return map(Elementwise::integer_power, dtype, {x, y});
}

/// g y x^(y - 1), for `x` and `y` of one dtype.
Tensor base_gradient(const Tensor& x, const Tensor& y, const Tensor& g) {
  // Where y is 0 the formula can be 0 times inf. Wherever it is not, a tracked y still needs its slope, 1 / x.
  Tensor flat = y == 0;
  if (y.requires_grad()) flat = logical_and(flat, logical_not(logical_and(isfinite(reciprocal(x)), isfinite(g))));
  // A y so large that y - 1 is rounded is even, so the power must have the sign of x.
  const Tensor factor = where(logical_and(x < 0, abs(y) >= 2 / epsilon_of(y.dtype())), -y, y);
  const Tensor base = where(flat, 1, where(factor == y, x, -x));
  return where(flat, 0, g * (factor * pow(base, y - 1)));
}

/// `formula`, with the values that a loop has computed for it. The loop keeps its range, and the ops give derivatives.
Tensor with_values(const Tensor& formula, const Tensor& values) {
  Op op("clone", {formula});
  return op.record(values, [](const Backward& b) { return b.grad(); });
}

Tensor power_gradient(const Backward& b) {
  const Tensor& g = b.grad();
  const DType dtype = compute_dtype(g.dtype());
  const Tensor x = cast(b.input(0), dtype);
  const Tensor y = cast(b.input(1), dtype);
  const bool of_base = b.index() == 0;
  // A half type has rounded the result too far.
  const Tensor result = of_base ? Tensor() : g.dtype() == dtype ? b.result() : pow(x, y);
  const Tensor values = of_base ? map(Elementwise::pow_gradient, dtype, {x, y, g})
                                : map(Elementwise::exponent_gradient, dtype, {x, y, g, result});
  if (Backward::may_fuse()) return fit_to(values, b.spec());
  const Tensor formula =
      of_base ? base_gradient(x, y, g) : g * (result * log(where(logical_and(x == 0, y >= 0), 1, x)));
  return fit_to(with_values(formula, values), b.spec());
}

Tensor logaddexp_gradient(const Backward& b) {
  const Tensor& x = b.input(b.index());
  const Tensor& y = b.input(1 - b.index());
  const Tensor& g = b.grad();
  if (Backward::may_fuse()) return fitted_map(Elementwise::logaddexp_gradient, g.dtype(), {x, y, g}, b.spec());
  constexpr double infinity = std::numeric_limits<double>::infinity();
  // Like infinities have no difference: two +inf share the gradient, and two -inf get none.
  const Tensor difference = where(logical_and(x == y, isinf(x)), 0, cast(x, compute_dtype(g.dtype())) - y);
  const Tensor lead = where(logical_and(x == -infinity, y == -infinity), -infinity, difference);
  return fit_to(times_slope(softplus_derivatives, lead, widened(g)), b.spec());
}

}  // namespace

Tensor pow(const Operand& base, const Operand& exponent) {
  const auto raise = [](const Tensor& x, const Tensor& y) {
    Op op("pow", {x, y});
    const DType dtype = promote(x.dtype(), y.dtype());
    op.keep_inputs();
    if (op.wants(1)) op.keep_result();
    return op.record(is_floating(dtype) ? map(Elementwise::pow, dtype, {x, y}) : integer_power(x, y, dtype),
                     power_gradient);
  };
  return on_tensors(base, exponent, raise, OutOfRange::is_refused, "pow");
}

Tensor square(const Tensor& x) {
  Op op("square", {x});
  op.keep_input();
  return op.record(map(Elementwise::square, x.dtype(), {x}), square_gradient);
}

Tensor sqrt(const Tensor& x) {
  return floating_op("sqrt", Elementwise::sqrt, x, Keep::result,
                     [](const Backward& b) { return b.grad() / (b.result() * 2); });
}

Tensor rsqrt(const Tensor& x) {
  return floating_op("rsqrt", Elementwise::rsqrt, x, Keep::both,
                     [](const Backward& b) { return slope_rule(rsqrt_derivatives, b, inverse_square); });
}

Tensor reciprocal(const Tensor& x) {
  return floating_op("reciprocal", Elementwise::reciprocal, x, Keep::both, [](const Backward& b) {
    const Tensor divisor = input_or(b, [&] { return reciprocal(widened(b.result())); });
    return divisor_gradient(parameter(1, b.grad().dtype()), divisor, b.grad(), b.spec());
  });
}

Tensor logaddexp(const Operand& first, const Operand& second) {
  const auto combine = [](const Tensor& x, const Tensor& y) {
    Op op("logaddexp", {x, y});
    op.keep_inputs();
    return op.record(map(Elementwise::logaddexp, floating_dtype(promote(x.dtype(), y.dtype())), {x, y}),
                     logaddexp_gradient);
  };
  return on_tensors(first, second, combine, OutOfRange::widens);
}

std::vector<OpRow> detail::power_rows() {
  return {
      binary_row("pow", "x to the power of y; exact for integers.", run_binary<pow>, Domain::positive, Domain::positive,
                 DTypes::numbers),
      unary_row("square", "x * x, in the dtype of x: bool stays bool.", run_unary<square>),
      floating_row("sqrt", "The square root.", run_unary<sqrt>, Domain::positive),
      floating_row("rsqrt", "1 / sqrt(x).", run_unary<rsqrt>, Domain::positive),
      floating_row("reciprocal", "1 / x.", run_unary<reciprocal>, Domain::nonzero),
      giving(infer::floating,
             binary_row("logaddexp", "log(exp(x) + exp(y)), without overflow.", run_binary<logaddexp>)),
  };
}

}  // namespace subgrad
