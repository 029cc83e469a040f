#include <subgrad/core/kernels/arithmetic.hpp>
#include <subgrad/core/kernels/find.hpp>
#include <subgrad/ops/arithmetic.hpp>
#include <subgrad/ops/copies.hpp>
#include <subgrad/ops/creation.hpp>
#include <subgrad/ops/elementwise.hpp>
#include <subgrad/ops/extremes.hpp>
#include <subgrad/ops/logic.hpp>
#include <subgrad/ops/reduction.hpp>
#include <subgrad/ops/rows.hpp>
#include <subgrad/ops/views.hpp>

namespace subgrad {

using namespace detail;
using kernels::Fold;

namespace {

// Below, `extreme` and `g` have the reduced axes in place at size 1.

/// Where `x` holds its extreme. If it holds a NaN, the extreme is NaN and equals nothing.
Tensor hits_of(const Tensor& x, const Tensor& extreme) { return logical_or(x == extreme, isnan(x)); }

/// Of the hits that go into each result, only the first or the last in row-major order.
Tensor only_one(const Tensor& hits, AxisSet axes, Ties ties) {
  Shape shape = hits.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = axes.has(axis) ? shape[axis] : 1;
  const int64_t count = numel(shape);
  const Tensor places = reshape(arange(count, Scalar(count).fits(DType::int32) ? DType::int32 : DType::int64), shape);
  return places == (ties == Ties::first ? reduce_min(where(hits, places, count), axes.list(), {.keepdims = true})
                                        : reduce_max(where(hits, places, -1), axes.list(), {.keepdims = true}));
}

/// The rule, in recorded ops.
Tensor composed_gradient(const Tensor& x, const Tensor& extreme, const Tensor& g, AxisSet axes, Ties ties) {
  const Tensor hits = hits_of(x, extreme);
  if (ties == Ties::all) return where(hits, g, 0);
  if (ties != Ties::split) return where(only_one(hits, axes, ties), g, 0);
  // Divided in float32 or wider, since a half type cannot hold every count.
  const Tensor count = sum(hits, axes.list(), {.keepdims = true, .dtype = DType::int64});
  return where(hits, cast(cast(g, compute_dtype(g.dtype())) / count, g.dtype()), 0);
}

/// One pass that sends the whole gradient to every hit, and counts them. Unless that count shows a tie, it is the
/// answer under every rule.
Tensor fused_gradient(const Tensor& x, const Tensor& extreme, const Tensor& g, AxisSet axes, Ties ties) {
  Tensor dx = uninitialized(x.shape(), x.dtype());
  const kernels::Array inputs[] = {array_of(x), array_of(extreme), array_of(g)};
  const int64_t hits =
      kernels::map(map_kernel(kernels::Arithmetic::pass_extreme, compute_dtype(x.dtype())), array_of(dx), inputs);
  if (hits <= extreme.numel() || ties == Ties::all) return dx;
  dx = {};
  return composed_gradient(x, extreme, g, axes, ties);
}

Tensor reduce_extreme(const char* name, Fold fold, const Tensor& x, const Axes& axes, const ExtremeOptions& options) {
  Op op(name, {x}, {{"axes", axes}, {"keepdims", options.keepdims}, {"ties", options.ties}});
  const AxisSet reduced = checked_axes(axes, x.shape());
  op.keep_input();
  op.keep_result();
  return op.record(run_reduce({fold, compute_dtype(x.dtype())}, x, reduced, options.keepdims, x.dtype()),
                   [reduced, ties = options.ties](const Backward& b) {
                     const Shape& shape = b.spec().shape;
                     return (Backward::may_fuse() ? fused_gradient : composed_gradient)(
                         b.input(), with_kept_axes(b.result(), shape, reduced),
                         with_kept_axes(b.grad(), shape, reduced), reduced, ties);
                   });
}

Tensor arg_extreme(const char* name, Fold fold, const Tensor& x, std::optional<int64_t> axis,
                   const ReduceOptions& options) {
  Op op(name, {x}, {{"axis", axis}, {"keepdims", options.keepdims}});
  const AxisSet reduced = checked_axes(axis ? Axes(*axis) : all_axes, x.shape());
  if (reduced_count(x.shape(), reduced) == 0)
    fail<ValueError>("shape ", x.shape(), " leaves no elements to choose from");
  const Tensor values = dense(x, compute_dtype(x.dtype()));
  const Tensor extremes = run_reduce({fold, values.dtype()}, values, reduced, options.keepdims, values.dtype());
  Tensor indices = uninitialized(extremes.shape(), DType::int64);
  kernels::find_extremes(array_of(indices), array_of(axis ? values : reshape(values, {-1})), array_of(extremes),
                         axis ? checked_axis(*axis, x.shape()) : 0);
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
          .samples = {{{{3, 5}}, {{"axis", -1}}}, {{{3, 5}}}, {{{2, 3, 4}}, {{"axis", 1}, {"keepdims", true}}}}};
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
