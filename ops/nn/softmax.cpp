#include <subgrad/core/launch.hpp>
#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/functions.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/nn/softmax.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Softmax;

namespace {

/// `x` as the kernels take it: contiguous, in its compute dtype, with `axis` last.
Tensor as_rows(const Tensor& x, int64_t axis) {
  return dense(transpose(x, axis, -1), compute_dtype(floating_dtype(x.dtype())));
}

Tensor from_rows(const Tensor& rows, int64_t axis, DType dtype) { return dense(transpose(rows, axis, -1), dtype); }

/// What the kernel gives.
Tensor composed_softmax(const Tensor& rows, bool logarithm) {
  const Tensor shifted = rows - reduce_max(rows, -1, {.keepdims = true});
  const Tensor powers = exp(shifted);
  if (!logarithm) return powers / sum(powers, -1, {.keepdims = true});
  // The 1 of the largest element stays out of the sum, or its result would round to 0 when the rest is small.
  const Tensor largest = shifted == 0;
  const Tensor ties = sum(largest, -1, {.keepdims = true, .dtype = rows.dtype()});
  return shifted - log1p(ties - 1 + sum(where(largest, 0, powers), -1, {.keepdims = true}));
}

/// The gradients of a row of scores add up to 0. That of a `peak`, whose own formula cancels to noise, is what the
/// others leave.
Tensor settled(const Tensor& dx, const Tensor& peak, int64_t axis) {
  return where(peak, 0 - sum(where(peak, 0, dx), axis, {.keepdims = true}), dx);
}

Tensor softmax_gradient(Softmax kind, const Tensor& y, const Tensor& g, int64_t axis) {
  if (const kernels::SoftmaxGradient kernel{kind}; Backward::may_fuse() && supports(kernel)) {
    const Tensor rows = as_rows(y, axis);
    const Tensor dx = uninitialized(rows.shape(), rows.dtype());
    launch(kernel, {dx}, {rows, as_rows(g, axis)});
    return from_rows(dx, axis, y.dtype());
  }
  if (!kind.log) return gradient_of_scores(y, g, axis);
  return settled(g - exp(y) * sum(g, axis, {.keepdims = true}), y > kernels::log_softmax_peak, axis);
}

Tensor run_softmax(const char* name, Softmax kind, const Tensor& x, int64_t axis) {
  if (autocast_widens({x})) return run_softmax(name, kind, as_float32(x), axis);
  if (grad_enabled() && is_tracked(x) && compute_dtype(x.dtype()) != x.dtype()) {
    // The rule reads the result, which a half type would hold too coarsely.
    ComposedOp op(name, {x}, {{"axis", axis}});
    return op.result(cast(run_softmax(name, kind, widened(x), axis), x.dtype()));
  }
  Op op(name, {x}, {{"axis", axis}});
  const Tensor rows = as_rows(x, axis);
  const bool fused = supports(kind);
  const Tensor y = fused ? uninitialized(rows.shape(), rows.dtype()) : composed_softmax(rows, kind.log);
  if (fused) launch(kind, {y}, {rows});
  op.keep_result();
  return op.record(from_rows(y, axis, floating_dtype(x.dtype())),
                   [=](const Backward& b) { return softmax_gradient(kind, b.result(), b.grad(), axis); });
}

template <auto F>
OpRow softmax_row(const char* name, const char* summary) {
  return {.name = name,
          .summary = summary,
          .inputs = {{"x"}},
          .attrs = {attr("axis", -1)},
          .run = [](Inputs x, const Attrs& a) -> Outputs { return {F(x[0], a.integer("axis"))}; },
          .samples = {{{{3, 5}}}, {{{2, 3, 4}}, {{"axis", 1}}}},
          .result = {.dtype = infer::floating},
          .batch = batch::along_axes};
}

}  // namespace

Tensor detail::gradient_of_scores(const Tensor& y, const Tensor& g, int64_t axis) {
  return settled((g - sum(g * y, axis, {.keepdims = true})) * y, y > kernels::softmax_peak, axis);
}

Tensor softmax(const Tensor& x, int64_t axis) { return run_softmax("softmax", {.log = false}, x, axis); }

Tensor log_softmax(const Tensor& x, int64_t axis) { return run_softmax("log_softmax", {.log = true}, x, axis); }

std::vector<OpRow> detail::softmax_rows() {
  return {
      softmax_row<softmax>("softmax", "exp(x) / sum(exp(x)) along an axis, without overflow."),
      softmax_row<log_softmax>("log_softmax", "x - log(sum(exp(x))) along an axis, without overflow."),
  };
}

}  // namespace subgrad
