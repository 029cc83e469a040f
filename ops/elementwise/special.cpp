#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/power.hpp>
#include <subgrad/ops/elementwise/slope.hpp>
#include <subgrad/ops/elementwise/special.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Elementwise;

namespace {

/// The loop takes more steps for each order, and by this one nearly every float32 result is out of range.
constexpr int64_t max_order = 100;

Tensor polygamma_loop(const Tensor& x, int64_t order, const Tensor& g, DType dtype) {
  const Tensor n = parameter(order, dtype);
  return map(Elementwise::polygamma, dtype, {x, n, g});
}

/// g times polygamma, in the dtype of `g`, as one recorded op. Only the product can overflow or underflow.
Tensor times_polygamma(const Tensor& x, int64_t order, const Tensor& g) {
  Op op("times_polygamma", {x, g});
  op.repeat_by(
      [order](const std::vector<Tensor>& others) { return std::vector{times_polygamma(others[0], order, others[1])}; });
  op.keep_input(0);
  if (op.wants(0)) op.keep_input(1);
  return op.record(polygamma_loop(x, order, g, g.dtype()), [order](const Backward& b) {
    if (b.index() == 1) return fit_to(times_polygamma(b.input(0), order, b.grad()), b.spec());
    return fit_to(times_polygamma(b.input(0), order + 1, widened(b.input(1)) * b.grad()), b.spec());
  });
}

Tensor record_polygamma(Op& op, const Tensor& x, int64_t order) {
  op.keep_input();
  const DType dtype = floating_dtype(x.dtype());
  return op.record(polygamma_loop(x, order, parameter(1, dtype), dtype),
                   [order](const Backward& b) { return times_polygamma(b.input(), order + 1, b.grad()); });
}

OpRow without_export(OpRow row) {
  row.exports = false;
  return row;
}

}  // namespace

Tensor erfinv(const Tensor& x) {
  // A half type has rounded the result too far to be of use.
  return floating_op(
      "erfinv", Elementwise::erfinv, x, is_half(x.dtype()) ? Keep::input : Keep::result, [](const Backward& b) {
        const Tensor y = item_size(b.spec().dtype) == 2 ? erfinv(widened(b.input())) : b.result();
        constexpr double slope_at_zero = 0.886226925452758;
        return fit_to(times_slope(exp_derivatives, square(y), widened(b.grad()) * slope_at_zero), b.spec());
      });
}

Tensor lgamma(const Tensor& x) {
  return floating_op("lgamma", Elementwise::lgamma, x, Keep::input,
                     [](const Backward& b) { return times_polygamma(b.input(), 0, b.grad()); });
}

Tensor digamma(const Tensor& x) {
  Op op("digamma", {x});
  return record_polygamma(op, x, 0);
}

Tensor polygamma(const Tensor& x, int64_t order) {
  Op op("polygamma", {x}, {{"order", order}});
  if (order < 0 || order > max_order) fail<ValueError>("the order must be from 0 to ", max_order, ", not ", order);
  return record_polygamma(op, x, order);
}

std::vector<OpRow> detail::special_rows() {
  return {
      without_export(floating_row("erfinv", "The inverse of erf.", run_unary<erfinv>, Domain::sine)),
      without_export(floating_row("lgamma", "log |gamma(x)|.", run_unary<lgamma>, Domain::positive)),
      without_export(floating_row("digamma", "The derivative of lgamma.", run_unary<digamma>, Domain::positive)),
      without_export({.name = "polygamma",
                      .summary = "The derivative of digamma of that order.",
                      .inputs = {{"x", Domain::positive}},
                      .attrs = {required_attr("order", Kind::integer)},
                      .run = [](Inputs x, const Attrs& a) -> Outputs { return {polygamma(x[0], a.integer("order"))}; },
                      .samples = {{{{3, 7}}, {{"order", 1}}}, {{Shape{5}}, {{"order", 2}}}},
                      .result = {.dtype = infer::floating},
                      .batch = batch::elementwise}),
  };
}

}  // namespace subgrad
