#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/functions.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/reduce/scan.hpp>
#include <subgrad/ops/reduce/scan_axis.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <limits>

namespace subgrad {

using namespace detail;
using kernels::Recurrence;

namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// Whether a product with `x` magnifies what underflow took from its other factor by six bits at most. It is asked
/// only where looking is cheap, and nothing records the answer.
bool is_moderate(const Tensor& x) {
  return x.dtype() == DType::float32 && x.numel() > 0 && x.device().is_cpu() && Backward::may_fuse() &&
         !is_capturing() && reduce_max(x).item<float>() <= 128 && reduce_min(x).item<float>() >= -128;
}

Tensor run_linear_scan(Recurrence kind, const Tensor& a, const Tensor& b, int64_t axis, bool reverse) {
  Op op("linear_scan", {a, b}, {{"axis", axis}, {"reverse", reverse}});
  const DType dtype = promote(a.dtype(), b.dtype());
  require_number(dtype);
  const Shape shape = common_shape({a, b});
  const ScanAxis along{checked_axis(axis, shape), reverse};
  const Tensor factors = broadcast_to(on_current_device(a), shape);
  const Tensor terms = broadcast_to(on_current_device(b), shape);
  op.keep_input(0);
  if (op.wants(0)) {
    op.keep_input(1);
    op.keep_result();
  }
  return op.record(run_recurrence(kind, dtype, {factors, terms}, along), [=](Backward& back) {
    // h[t] reaches the loss directly, and through h[t + 1] by the factor a[t + 1]: the same scan from the other end.
    const Tensor next_factors = along.turned().earlier(broadcast_to(on_current_device(back.input(0)), shape));
    const auto total_as = [&](DType wanted) {
      return run_linear_scan(kind, next_factors, cast(back.grad(), wanted), axis, !reverse);
    };
    if (!back.wants(0)) return back.give(1, fit_to(total_as(compute_dtype(dtype)), back.spec(1)));

    // A factor's gradient is a state times that total. Unless both are moderate, they are taken again in float64.
    Tensor states = back.result();
    Tensor total = total_as(is_moderate(states) ? DType::float32 : DType::float64);
    if (dtype != DType::float64 && !is_moderate(total)) {
      if (total.dtype() != DType::float64) total = total_as(DType::float64);
      if (back.is_intact(1))
        states = run_linear_scan(kind, cast(back.input(0), DType::float64), back.input(1), axis, reverse);
    }
    if (back.wants(1)) back.give(1, fit_to(total, back.spec(1)));
    const Tensor before = along.earlier(states);
    back.give(0, fit_to(kind == Recurrence::linear ? total * before : gated_product(total, before), back.spec(0)));
  });
}

/// Every exponential is taken against the running maximum, which counts as a constant since it cancels. The result
/// would not serve: far from zero, its rounding swamps the weights.
Tensor log_sum_exp_gradient(const Tensor& x, const Tensor& g, ScanAxis along) {
  const Tensor largest = cast(cummax(detach(x), along.signed_axis(), {.reverse = along.reverse}), DType::float64);
  const Tensor unbounded = isinf(largest);
  const Tensor masked = x == minus_infinity;
  const Tensor terms = exp(where(masked, minus_infinity, x - largest));
  // From the scale of one step to that of the next.
  const Tensor previous = cummax(largest, along.signed_axis(), {.exclusive = true, .reverse = along.reverse});
  const Tensor rescale = exp(where(unbounded, minus_infinity, previous - largest));
  const Tensor totals = where(unbounded, 1, gated_scan(rescale, terms, along));
  const Tensor weights = gated_scan(along.turned().earlier(rescale), g / totals, along.turned());
  return terms * where(masked, 0, weights);
}

}  // namespace

Tensor detail::gated_scan(const Tensor& a, const Tensor& b, ScanAxis along) {
  return run_linear_scan(Recurrence::gated_linear, a, b, along.signed_axis(), along.reverse);
}

Tensor detail::gated_product(const Tensor& x, const Tensor& y) {
  const auto beside = [](const Tensor& factor, const Tensor& other) {
    return where(logical_or(isfinite(factor), other != 0), factor, 0);
  };
  return beside(x, y) * beside(y, x);
}

Tensor linear_scan(const Tensor& a, const Tensor& b, int64_t axis, const LinearScanOptions& options) {
  return run_linear_scan(Recurrence::linear, a, b, axis, options.reverse);
}

Tensor logcumsumexp(const Tensor& x, int64_t axis, const LogScanOptions& options) {
  if (autocast_widens({x})) return logcumsumexp(as_float32(x), axis, options);
  Op op("logcumsumexp", {x}, {{"axis", axis}, {"exclusive", options.exclusive}, {"reverse", options.reverse}});
  const ScanAxis along{checked_axis(axis, x.shape()), options.reverse};
  const DType dtype = floating_dtype(x.dtype());
  op.keep_input();
  return op.record(options.exclusive ? run_exclusive(Recurrence::log_sum_exp, dtype, x, along, minus_infinity)
                                     : run_recurrence(Recurrence::log_sum_exp, dtype, {x}, along),
                   [=](const Backward& b) {
                     return scan_gradient(b, along, options.exclusive, [&](const Tensor& used, const Tensor& g) {
                       return log_sum_exp_gradient(used, g, along);
                     });
                   });
}

std::vector<OpRow> detail::recurrence_rows() {
  return {
      giving(infer::floating,
             scan_row("logcumsumexp", "log(cumsum(exp(x))), without overflow or underflow.",
                      [](Inputs x, const Attrs& a) -> Outputs {
                        return {logcumsumexp(x[0], a.integer("axis"), {a.flag("exclusive"), a.flag("reverse")})};
                      })),
      {.name = "linear_scan",
       .summary = "h[t] = a[t] * h[t - 1] + b[t] along an axis, from h = 0.",
       .inputs = {{"a"}, {"b"}},
       .attrs = {required_attr("axis", Kind::integer), attr("reverse", false)},
       .dtypes = DTypes::numbers,
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {linear_scan(x[0], x[1], a.integer("axis"), {a.flag("reverse")})};
       },
       .samples = {{{{2, 5}, {2, 5}}, {{"axis", -1}}},
                   {{{2, 4, 3}, {2, 4, 3}}, {{"axis", 1}, {"reverse", true}}},
                   {{Shape{3}, Shape{4, 3}}, {{"axis", 0}}}},
       .batch = batch::along_shared_axes},
  };
}

}  // namespace subgrad
