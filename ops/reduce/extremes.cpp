#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Fold;

namespace {

/// The rule for `split` and `all`: every element that holds the extreme gets the gradient, or an equal share of it.
Tensor shared_gradient(const Backward& b, AxisSet axes, Ties ties, const Tensor& workspace) {
  const Tensor& x = b.input();
  const Tensor extreme = with_kept_axes(b.result(), x.shape(), axes);
  const Tensor g = with_kept_axes(b.grad(), x.shape(), axes);
  if (const kernels::ExtremeGradient kernel{axes, ties == Ties::split};
      Backward::may_fuse() && x.numel() > 0 && supports(kernel)) {
    Tensor dx = uninitialized(x.shape(), x.dtype());
    launch(kernel, {dx}, {x, extreme, g, workspace});
    return dx;
  }
  // If x holds a NaN, the extreme is NaN and equals nothing.
  return given_to(logical_or(x == extreme, isnan(x)), g, axes, ties);
}

/// Puts the candidates for each result in the order of preference, and back.
Tensor by_preference(const Tensor& x, AxisSet axes, Ties ties) { return ties == Ties::last ? flip(x, axes.list()) : x; }

/// The adjoint of `take_along_axis` for one index along axis 1.
Tensor place_at(const Tensor& values, const Tensor& indices, const Shape& shape) {
  Op op("take_along_axis_adjoint", {values});
  Tensor y;
  if (const kernels::Place kernel{1}; supports(kernel)) {
    y = uninitialized(shape, values.dtype());
    launch(kernel, {y}, {dense(values, values.dtype()), indices});
  } else {
    y = where(unsqueeze(arange(shape[1]), 1) == indices, values, 0);
  }
  op.keep(indices);
  return op.record(std::move(y), [](const Backward& b) { return take_along_axis(b.grad(), b.kept(), 1); });
}

/// For `first` and `last`, the winners' indices are kept in place of the input.
Tensor record_winners(Op& op, const Tensor& x, Tensor extreme, AxisSet axes, Ties ties) {
  const DType compute = compute_dtype(x.dtype());
  const Tensor ranked = dense(MergedAxes(x.shape(), axes).merge(by_preference(x, axes, ties)), compute);
  const Tensor winners = uninitialized({ranked.size(0), 1, ranked.size(2)}, DType::int64);
  launch(kernels::Find{1}, {winners}, {ranked, dense(extreme, compute)});
  op.keep(winners);
  return op.record(std::move(extreme), [=](const Backward& b) {
    const MergedAxes merged(b.spec().shape, axes);
    const Tensor placed = place_at(reshape(b.grad(), merged.result_shape()), b.kept(), merged.shape());
    return by_preference(merged.restore(placed), axes, ties);
  });
}

Tensor reduce_extreme(const char* name, Fold fold, const Tensor& x, const Axes& axes, const ExtremeOptions& options) {
  Op op(name, {x}, {{"axes", axes}, {"keepdims", options.keepdims}, {"ties", options.ties}});
  const AxisSet reduced = checked_axes(axes, x.shape());
  const Ties ties = options.ties;
  const bool has_winners = ties == Ties::first || ties == Ties::last;
  const kernels::Reduce kernel{fold, compute_dtype(x.dtype()), reduced};
  const int64_t room = op.is_recorded() && !has_winners ? kernels::workspace_size(kernel, array_of(x)) : 0;
  const Tensor workspace = room > 0 ? uninitialized({room}, x.dtype()) : Tensor();
  Tensor extreme = run_reduce(kernel, x, options.keepdims, x.dtype(), workspace);
  if (has_winners && op.is_recorded() && x.numel() > 0) return record_winners(op, x, std::move(extreme), reduced, ties);
  op.keep_input();
  op.keep_result();
  if (room > 0) op.keep(workspace);
  return op.record(std::move(extreme), [=](const Backward& b) {
    return shared_gradient(b, reduced, ties, room > 0 ? b.kept() : Tensor());
  });
}

Tensor arg_extreme(const char* name, Fold fold, const Tensor& x, std::optional<int64_t> axis,
                   const ReduceOptions& options) {
  Op op(name, {x}, {{"axis", axis}, {"keepdims", options.keepdims}});
  const AxisSet reduced = checked_axes(axis ? Axes(*axis) : all_axes, x.shape());
  if (reduced_count(x.shape(), reduced) == 0)
    fail<ValueError>("shape ", x.shape(), " leaves no elements to choose from");
  const Tensor values = dense(x, compute_dtype(x.dtype()));
  const Tensor extremes = run_reduce({fold, values.dtype(), reduced}, values, options.keepdims, values.dtype());
  Tensor indices = uninitialized(extremes.shape(), DType::int64);
  launch(kernels::Find{axis ? checked_axis(*axis, x.shape()) : 0}, {indices},
         {axis ? values : reshape(values, {-1}), extremes});
  return op.untracked(std::move(indices));
}

template <auto F>
OpRow extreme_row(const char* name, const char* summary) {
  return reduction_row(name, summary,
                       [](Inputs x, const Attrs& a) -> Outputs {
                         return {F(x[0], a.axes(), {a.flag("keepdims"), ties_of(a)})};
                       },
                       {ties_attr()}, {{{"ties", Ties::first}}, {{"ties", Ties::last}}});
}

template <auto F>
OpRow arg_row(const char* name, const char* summary) {
  return {.name = name,
          .summary = summary,
          .inputs = {{"x"}},
          .attrs = {optional_attr("axis", Kind::integer), attr("keepdims", false)},
          .run = [](Inputs x, const Attrs& a) -> Outputs {
            return {F(x[0], a.optional_integer("axis"), {a.flag("keepdims")})};
          },
          .samples = {{{{3, 5}}, {{"axis", -1}}}, {{{3, 5}}}, {{{2, 3, 4}}, {{"axis", 1}, {"keepdims", true}}}},
          .result = {[](const PartialCall& c) -> MaybeShape { return infer::reduced_over(c, "axis"); }, infer::int64},
          .batch = batch::along_axes};
}

}  // namespace

Tensor reduce_min(const Tensor& x, const Axes& axes, const ExtremeOptions& options) {
  return reduce_extreme("reduce_min", Fold::min, x, axes, options);
}

Tensor reduce_max(const Tensor& x, const Axes& axes, const ExtremeOptions& options) {
  return reduce_extreme("reduce_max", Fold::max, x, axes, options);
}

Tensor argmin(const Tensor& x, std::optional<int64_t> axis, const ReduceOptions& options) {
  return arg_extreme("argmin", Fold::min, x, axis, options);
}

Tensor argmax(const Tensor& x, std::optional<int64_t> axis, const ReduceOptions& options) {
  return arg_extreme("argmax", Fold::max, x, axis, options);
}

std::vector<OpRow> detail::extreme_rows() {
  return {
      extreme_row<reduce_min>("reduce_min", "The smallest element; a NaN wins."),
      extreme_row<reduce_max>("reduce_max", "The largest element; a NaN wins."),
      arg_row<argmin>("argmin", "The index of the first smallest element; a flat index without an axis."),
      arg_row<argmax>("argmax", "The index of the first largest element; a flat index without an axis."),
  };
}

}  // namespace subgrad
