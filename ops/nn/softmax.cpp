#include <subgrad/core/launch.hpp>
#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/functions.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/nn/device_rows.hpp>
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

/// `x` as the kernels take it: contiguous, in a dtype that they read, with `axis` last.
Tensor as_rows(const Tensor& x, int64_t axis) {
  const DType dtype = floating_dtype(x.dtype());
  return dense(transpose(x, axis, -1), kernels_convert(x) ? dtype : compute_dtype(dtype));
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

/// Room for what a kernel gives from `rows`, in `dtype` if it can.
Tensor blank_rows(const Tensor& rows, DType dtype) {
  return uninitialized(rows.shape(), kernels_convert(rows) ? dtype : rows.dtype());
}

/// The gradient of an input of `dtype`, from the result, or from that input if it is of a half type.
Tensor softmax_gradient(Softmax kind, const Tensor& saved, const Tensor& g, int64_t axis, DType dtype) {
  if (const kernels::SoftmaxGradient kernel{kind}; Backward::may_fuse() && supports(kernel)) {
    const Tensor rows = as_rows(saved, axis);
    const Tensor dx = blank_rows(rows, dtype);
    launch(kernel, {dx}, {rows, as_rows(g, axis)});
    return from_rows(dx, axis, dtype);
  }
  const bool is_input = compute_dtype(saved.dtype()) != saved.dtype();
  const Tensor y = is_input ? (kind.log ? log_softmax : softmax)(widened(saved), axis) : saved;
  const Tensor wide = widened(g);
  const Tensor dx =
      kind.log ? settled(wide - exp(y) * sum(wide, axis, {.keepdims = true}), y > kernels::log_softmax_peak, axis)
               : gradient_of_scores(y, wide, axis);
  return dx.dtype() == dtype ? dx : cast(dx, dtype);
}

Tensor run_softmax(const char* name, Softmax kind, const Tensor& x, int64_t axis) {
  const bool widens = autocast_widens({x});
  if (widens && needs_cast(x)) return run_softmax(name, kind, as_float32(x), axis);
  const DType dtype = widens ? DType::float32 : floating_dtype(x.dtype());
  // The rule reads the result, which a half type would hold too coarsely. A device computes it again from the input.
  const bool is_coarse = compute_dtype(dtype) != dtype;
  if (is_coarse && !kernels_convert(x) && grad_enabled() && is_tracked(x)) {
    ComposedOp op(name, {x}, {{"axis", axis}});
    return op.result(cast(run_softmax(name, kind, widened(x), axis), x.dtype()));
  }
  Op op(name, {x}, {{"axis", axis}});
  const Tensor rows = as_rows(x, axis);
  const bool fused = supports(kind);
  const Tensor y = fused ? blank_rows(rows, dtype) : composed_softmax(rows, kind.log);
  if (fused) launch(kind, {y}, {rows});
  is_coarse ? op.keep_input() : op.keep_result();
  return op.record(from_rows(y, axis, dtype), [=](const Backward& b) {
    return softmax_gradient(kind, is_coarse ? b.input() : b.result(), b.grad(), axis, b.spec().dtype);
  });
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
