#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/index/fold_at.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/index/segments.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Fold;

namespace {

/// Reduces the rows of `x` into `count` rows that start as `identity`, of `dtype`.
Tensor reduce_segments(const Tensor& x, const Tensor& ids, int64_t count, Fold fold, DType dtype, const Folding& how) {
  if (count < 0) fail<ValueError>("the number of segments must not be negative, but is ", count);
  if (x.rank() == 0 || ids.shape() != Shape{x.size(0)})
    fail<ShapeError>("there must be one id for each row of shape ", x.shape(), ", but the ids have shape ",
                     ids.shape());
  const Tensor wide = as_int64(ids, "ids");
  const auto refuse = [](Scalar id, Details known) {
    fail<ValueError>("id ", id, " is out of range for ", known[0], " segments");
  };
  check_range(wide, {0, count - 1, refuse, {&count, 1}});
  return fold_at(filled(with_size(x.shape(), 0, count), identity_of(fold, dtype), dtype),
                 broadcast_to(along_axis(wide, x.shape().size(), 0), x.shape()), x, how);
}

Tensor segment_extreme(const char* name, Fold fold, const Tensor& x, const Tensor& ids, int64_t count, Ties ties) {
  ComposedOp op(name, {x, ids}, {{"count", count}, {"ties", ties}});
  const ScatterReduction reduction = fold == Fold::min ? ScatterReduction::min : ScatterReduction::max;
  return op.result(reduce_segments(x, ids, count, fold, x.dtype(), {0, reduction, Self::identity, ties}));
}

OpRow segment_row(const char* name, const char* summary, Run run) {
  const auto draw_ids = [](const PartialCall& c, const Shape& shape) {
    return draw_indices(shape, c.attrs.optional_integer("count").value_or(1));
  };
  return {.name = name,
          .summary = summary,
          .inputs = {{"x"}, index_input("ids", draw_ids)},
          .attrs = {required_attr("count", Kind::integer)},
          .run = run,
          .samples = {{{{7, 3}, Shape{7}}, {{"count", 2}}}, {{Shape{5}, Shape{5}}, {{"count", 6}}}},
          .result = {[](const PartialCall& c) -> MaybeShape { return infer::with(c.x(), 0, c.size_in("count")); }}};
}

template <auto F>
Outputs run_segments(Inputs x, const Attrs& a) {
  return {F(x[0], x[1], a.integer("count"))};
}

template <auto F>
OpRow segment_extreme_row(const char* name, const char* summary) {
  const Run run = [](Inputs x, const Attrs& a) -> Outputs { return {F(x[0], x[1], a.integer("count"), {ties_of(a)})}; };
  return extended(segment_row(name, summary, run), {ties_attr()}, {{{"ties", Ties::first}}, {{"ties", Ties::last}}});
}

}  // namespace

Tensor segment_sum(const Tensor& x, const Tensor& ids, int64_t count) {
  if (autocast_widens({x})) return segment_sum(as_float32(x), ids, count);
  ComposedOp op("segment_sum", {x, ids}, {{"count", count}});
  return op.result(reduce_segments(x, ids, count, Fold::sum, sum_dtype(x, std::nullopt),
                                   {0, ScatterReduction::sum, Self::identity}));
}

Tensor segment_mean(const Tensor& x, const Tensor& ids, int64_t count) {
  if (autocast_widens({x})) return segment_mean(as_float32(x), ids, count);
  ComposedOp op("segment_mean", {x, ids}, {{"count", count}});
  return op.result(reduce_segments(x, ids, count, Fold::sum, x.dtype(), {0, ScatterReduction::mean, Self::identity}));
}

Tensor segment_min(const Tensor& x, const Tensor& ids, int64_t count, const SegmentOptions& options) {
  return segment_extreme("segment_min", Fold::min, x, ids, count, options.ties);
}

Tensor segment_max(const Tensor& x, const Tensor& ids, int64_t count, const SegmentOptions& options) {
  return segment_extreme("segment_max", Fold::max, x, ids, count, options.ties);
}

std::vector<OpRow> detail::segment_rows() {
  return {
      giving(infer::summed,
             segment_row("segment_sum", "The sum of the rows that have each id.", run_segments<segment_sum>)),
      giving(infer::floating, segment_row("segment_mean", "The mean of the rows that have each id, or 0 if none has.",
                                          run_segments<segment_mean>)),
      segment_extreme_row<segment_min>("segment_min", "The minimum of the rows that have each id; a NaN wins."),
      segment_extreme_row<segment_max>("segment_max", "The maximum of the rows that have each id; a NaN wins."),
  };
}

}  // namespace subgrad
