#include <subgrad/core/kernels/cpu/elementwise/arithmetic.hpp>
#include <subgrad/core/kernels/cpu/memory/stream.hpp>
#include <subgrad/core/kernels/cpu/reduce/band_index.hpp>
#include <subgrad/core/kernels/cpu/reduce/find.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Arithmetic;
using kernels::Fold;

namespace {

/// Divided in float32 or wider, since a half type cannot hold every count.
Tensor share_of(const Tensor& g, const Tensor& count) {
  return cast(cast(g, compute_dtype(g.dtype())) / count, g.dtype());
}

/// One pass sends the whole gradient to every hit, and counts them. Only a tie takes more.
void send_to_hits(const Tensor& dx, const Tensor& x, const Tensor& extreme, const Tensor& g, Ties ties) {
  const DType compute = compute_dtype(x.dtype());
  const auto send = [&](const Tensor& amount) {
    const kernels::Array inputs[] = {array_of(x), array_of(extreme), array_of(amount)};
    return kernels::map(map_kernel(Arithmetic::pass_extreme, compute), array_of(dx), inputs);
  };
  if (send(g) == extreme.numel() || ties == Ties::all || x.numel() == 0) return;
  send(share_of(g, run_map_sum(map_kernel(Arithmetic::is_extreme, compute), extreme.shape(), compute, {x, extreme})));
}

/// The rule for `split` and `all`. `extreme` and `g` have the reduced axes in place at size 1.
Tensor shared_gradient(const Tensor& x, const Tensor& extreme, const Tensor& g, AxisSet axes, Ties ties) {
  if (!Backward::may_fuse()) {
    // If x holds a NaN, the extreme is NaN and equals nothing.
    const Tensor hits = logical_or(x == extreme, isnan(x));
    if (ties == Ties::all) return where(hits, g, 0);
    return where(hits, share_of(g, sum(hits, axes.list(), {.keepdims = true, .dtype = DType::int64})), 0);
  }
  Tensor dx = uninitialized(x.shape(), x.dtype());
  // A huge input nearly always holds a tie somewhere. Taken in slabs, only the slab with the tie pays for it.
  const int64_t bytes = x.numel() * item_size(x.dtype());
  const int64_t slabs =
      x.rank() == 0 || axes.has(0) ? 1 : std::min(bytes / kernels::cache_tuning().smallest_streamed_bytes, x.size(0));
  if (slabs <= 1) {
    send_to_hits(dx, x, extreme, g, ties);
    return dx;
  }
  for (int64_t slab = 0; slab < slabs; ++slab) {
    const int64_t first = x.size(0) * slab / slabs;
    const int64_t rows = x.size(0) * (slab + 1) / slabs - first;
    const auto part = [&](const Tensor& whole) {
      return view_of(whole, layout_of(whole).narrowed(0, rows), first * whole.strides()[0]);
    };
    send_to_hits(part(dx), part(x), part(extreme), part(g), ties);
  }
  return dx;
}

/// The same from the notes of the forward pass; undefined if they do not serve.
Tensor noted_gradient(const Backward& b, AxisSet axes, Ties ties) {
  const Tensor& x = b.input();
  const Tensor extreme = b.result();
  Tensor dx = uninitialized(x.shape(), x.dtype());
  const bool sent = kernels::send_to_extremes(array_of(dx), {array_of(x), axes, array_of(extreme), array_of(b.kept())},
                                              array_of(dense(b.grad(), x.dtype())), ties == Ties::split);
  return sent ? dx : Tensor();
}

/// The extremes, with the notes for `noted_gradient` kept in `op`.
Tensor reduce_with_band_index(Op& op, Fold fold, const Tensor& x, AxisSet axes, bool keepdims,
                              int64_t band_index_size) {
  Tensor extreme = uninitialized(reduced_shape(x.shape(), axes, keepdims), x.dtype());
  Tensor notes = uninitialized({band_index_size}, x.dtype());
  kernels::reduce_with_band_index(fold, array_of(extreme), array_of(notes), array_of(x), axes);
  op.keep(std::move(notes));
  return extreme;
}

/// Puts the candidates for each result in the order of preference, and back.
Tensor by_preference(const Tensor& x, AxisSet axes, Ties ties) { return ties == Ties::last ? flip(x, axes.list()) : x; }

/// The adjoint of `take_along_axis` for one index along axis 1.
Tensor place_at(const Tensor& values, const Tensor& indices, const Shape& shape) {
  Op op("take_along_axis_adjoint", {values});
  Tensor y = uninitialized(shape, values.dtype());
  kernels::place_at(array_of(y), array_of(dense(values, values.dtype())), array_of(indices), 1);
  op.keep(indices);
  return op.record(std::move(y), [](const Backward& b) { return take_along_axis(b.grad(), b.kept(), 1); });
}

/// For `first` and `last`, the winners' indices are kept in place of the input.
Tensor record_winners(Op& op, const Tensor& x, Tensor extreme, AxisSet axes, Ties ties) {
  const DType compute = compute_dtype(x.dtype());
  const Tensor ranked = dense(MergedAxes(x.shape(), axes).merge(by_preference(x, axes, ties)), compute);
  const Tensor winners = uninitialized({ranked.size(0), 1, ranked.size(2)}, DType::int64);
  kernels::find_extremes(array_of(winners), array_of(ranked), array_of(dense(extreme, compute)), 1);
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
  const int64_t notes = op.is_recorded() && !has_winners ? kernels::band_index_size(array_of(x), reduced) : 0;
  Tensor extreme = notes > 0 ? reduce_with_band_index(op, fold, x, reduced, options.keepdims, notes)
                             : run_reduce({fold, compute_dtype(x.dtype())}, x, reduced, options.keepdims, x.dtype());
  if (has_winners && op.is_recorded() && x.numel() > 0) return record_winners(op, x, std::move(extreme), reduced, ties);
  op.keep_input();
  op.keep_result();
  return op.record(std::move(extreme), [=](const Backward& b) {
    Tensor dx = notes > 0 && Backward::may_fuse() ? noted_gradient(b, reduced, ties) : Tensor();
    if (dx.defined()) return dx;
    const Shape& shape = b.spec().shape;
    return shared_gradient(b.input(), with_kept_axes(b.result(), shape, reduced),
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
