#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/reduce/masked.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/reduce/statistics.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <algorithm>
#include <limits>

namespace subgrad {

using namespace detail;
using kernels::Fold;

namespace {

Tensor masked_extreme(const char* name, Fold fold, const Tensor& x, const Tensor& mask, const Axes& axes,
                      const ExtremeOptions& options) {
  Op op(name, {x, mask}, {{"axes", axes}, {"keepdims", options.keepdims}, {"ties", options.ties}});
  require_mask(mask);
  const Tensor filled_in = where(mask, x, identity_of(fold, x.dtype()));
  const AxisSet reduced = checked_axes(axes, filled_in.shape());
  op.keep_inputs();
  op.keep_result();
  // The rule of the plain extreme would let the filling tie with an infinite element.
  return op.record((fold == Fold::min ? reduce_min : reduce_max)(filled_in, axes, {options.keepdims}),
                   [=, ties = options.ties](const Backward& b) {
                     const Shape shape = common_shape({b.input(0), b.input(1)});
                     const Tensor extreme = with_kept_axes(b.result(), shape, reduced);
                     const Tensor hits = logical_and(b.input(1), logical_or(b.input() == extreme, isnan(b.input())));
                     return fit_to(given_to(hits, with_kept_axes(b.grad(), shape, reduced), reduced, ties), b.spec());
                   });
}

Tensor is_number(const Tensor& x) { return x == x; }

template <auto F>
Outputs run_reduction(Inputs x, const Attrs& a) {
  if constexpr (std::is_invocable_v<decltype(F), Tensor, Axes, ReduceOptions>) {
    return {F(x[0], a.axes(), {a.flag("keepdims")})};
  } else {
    return {F(x[0], x[1], a.axes(), {a.flag("keepdims")})};
  }
}

template <auto F>
Outputs run_extreme(Inputs x, const Attrs& a) {
  if constexpr (std::is_invocable_v<decltype(F), Tensor, Axes, ExtremeOptions>) {
    return {F(x[0], a.axes(), {a.flag("keepdims"), ties_of(a)})};
  } else {
    return {F(x[0], x[1], a.axes(), {a.flag("keepdims"), ties_of(a)})};
  }
}

OpRow masked_row(const char* name, const char* summary, Run run) {
  return reduction_row(name, summary, run, {ties_attr()}, {{{"ties", Ties::first}}, {{"ties", Ties::last}}});
}

/// A mask that leaves each result an element, so that a mean is finite.
Tensor draw_mask(const PartialCall& call, const Shape& shape) {
  const Tensor mask = draw_values(shape, DType::boolean, Domain::condition, false);
  const Axes axes = call.attrs.axes();
  // The axes count for the shape that the two inputs broadcast to, and a grid may name one that is not there.
  const int64_t rank = std::max(call.rank(), mask.rank());
  Ints own;
  for (int64_t axis = -mask.rank(); axis < 0; ++axis) {
    if (axes.all() || std::ranges::count(axes.list(), axis) + std::ranges::count(axes.list(), axis + rank) > 0)
      own.push_back(axis);
  }
  return logical_or(mask, logical_not(any(mask, own, {.keepdims = true})));
}

/// The row of a reduction, with a mask as its second input.
OpRow under_mask(OpRow row) {
  row.inputs.push_back({"mask", Domain::condition, InputSpec::Count::one, draw_mask});
  for (Sample& sample : row.samples) sample.shapes.push_back(sample.shapes[0]);
  row.samples.push_back({{{3, 1, 4}, {2, 4}}, {{"axes", Ints{1, 2}}}});
  row.batch = batch::along_shared_axes;
  row.result.shape = [](const PartialCall& c) {
    PartialCall spread = c;
    spread.inputs[0]->shape = infer::broadcast_inputs(c);
    return infer::reduced_over(spread, "axes");
  };
  return row;
}

}  // namespace

Tensor masked_sum(const Tensor& x, const Tensor& mask, const Axes& axes, const ReduceOptions& options) {
  if (autocast_widens({x})) return masked_sum(as_float32(x), mask, axes, options);
  ComposedOp op("masked_sum", {x, mask}, {{"axes", axes}, {"keepdims", options.keepdims}});
  require_mask(mask);
  return op.result(sum(where(mask, x, false), axes, {options.keepdims}));
}

Tensor masked_mean(const Tensor& x, const Tensor& mask, const Axes& axes, const ReduceOptions& options) {
  if (autocast_widens({x})) return masked_mean(as_float32(x), mask, axes, options);
  ComposedOp op("masked_mean", {x, mask}, {{"axes", axes}, {"keepdims", options.keepdims}});
  require_mask(mask);
  const SumOptions wide{options.keepdims, DType::float64};
  const Tensor count = sum(logical_and(mask, ones_like(x, DType::boolean)), axes, {options.keepdims, DType::int64});
  const Tensor total = sum(where(mask, x, false), axes, wide);
  // Dividing by a count of 0 would put a NaN into the derivatives of the gradient.
  const Tensor is_empty = count == 0;
  return op.result(cast(where(is_empty, std::numeric_limits<double>::quiet_NaN(), total / where(is_empty, 1, count)),
                        floating_dtype(x.dtype())));
}

Tensor masked_min(const Tensor& x, const Tensor& mask, const Axes& axes, const ExtremeOptions& options) {
  return masked_extreme("masked_min", Fold::min, x, mask, axes, options);
}

Tensor masked_max(const Tensor& x, const Tensor& mask, const Axes& axes, const ExtremeOptions& options) {
  return masked_extreme("masked_max", Fold::max, x, mask, axes, options);
}

Tensor nansum(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  if (autocast_widens({x})) return nansum(as_float32(x), axes, options);
  ComposedOp op("nansum", {x}, {{"axes", axes}, {"keepdims", options.keepdims}});
  return op.result(masked_sum(x, is_number(x), axes, options));
}

Tensor nanmean(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  if (autocast_widens({x})) return nanmean(as_float32(x), axes, options);
  ComposedOp op("nanmean", {x}, {{"axes", axes}, {"keepdims", options.keepdims}});
  return op.result(masked_mean(x, is_number(x), axes, options));
}

Tensor nanmin(const Tensor& x, const Axes& axes, const ExtremeOptions& options) {
  ComposedOp op("nanmin", {x}, {{"axes", axes}, {"keepdims", options.keepdims}, {"ties", options.ties}});
  return op.result(masked_min(x, is_number(x), axes, options));
}

Tensor nanmax(const Tensor& x, const Axes& axes, const ExtremeOptions& options) {
  ComposedOp op("nanmax", {x}, {{"axes", axes}, {"keepdims", options.keepdims}, {"ties", options.ties}});
  return op.result(masked_max(x, is_number(x), axes, options));
}

std::vector<OpRow> detail::masked_rows() {
  return {
      under_mask(giving(infer::summed, reduction_row("masked_sum", "The sum of the elements where the mask holds.",
                                                     run_reduction<masked_sum>))),
      under_mask(giving(infer::floating, reduction_row("masked_mean", "The mean of the elements where the mask holds.",
                                                       run_reduction<masked_mean>))),
      under_mask(masked_row("masked_min", "The smallest element where the mask holds.", run_extreme<masked_min>)),
      under_mask(masked_row("masked_max", "The largest element where the mask holds.", run_extreme<masked_max>)),
      giving(infer::summed,
             reduction_row("nansum", "The sum of the elements that are not NaN.", run_reduction<nansum>)),
      giving(infer::floating,
             reduction_row("nanmean", "The mean of the elements that are not NaN.", run_reduction<nanmean>)),
      masked_row("nanmin", "The smallest element that is not NaN.", run_extreme<nanmin>),
      masked_row("nanmax", "The largest element that is not NaN.", run_extreme<nanmax>),
  };
}

}  // namespace subgrad
