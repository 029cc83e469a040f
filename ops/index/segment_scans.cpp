#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/minimum.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/index/segments.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/reduce/scan.hpp>
#include <subgrad/ops/reduce/scan_axis.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;
using kernels::Fold;

namespace {

struct Segments {
  ScanAxis along;
  /// Whether each element is in the segment of the one before it. It broadcasts to the shape of `x`.
  Tensor joined;

  Segments(const Tensor& x, const Tensor& ids, bool reverse) : along{ids.shape().size() - 1, reverse} {
    if (ids.rank() == 0 || ids.rank() > x.rank() ||
        !std::equal(ids.shape().begin(), ids.shape().end(), x.shape().begin()))
      fail<ShapeError>("the ids must have the first one or more axes of shape ", x.shape(), ", not shape ",
                       ids.shape());
    const Tensor wide = as_int64(ids, "ids");
    joined = along.after_zeros(along.all_but_first(wide) == along.all_but_last(wide), ids.size(-1) > 0 ? 1 : 0);
    while (joined.rank() < x.rank()) joined = unsqueeze(joined, -1);
  }

  Tensor exclusive(const Tensor& inclusive, Scalar identity) const {
    return where(joined, along.earlier(inclusive), identity);
  }
};

/// Turns `y` into its running extreme, in place and at linear cost: each odd element takes in the one before it, the
/// odd elements are scanned among themselves, and each even element then takes in the one before it.
void scan_by_pairs(Fold fold, const Tensor& y, const Tensor& joined, int64_t axis) {
  if (y.size(axis) < 2) return;
  const auto from = [&](const Tensor& x, int64_t start) { return slice(x, axis, start, std::nullopt, 2); };
  const auto before = [&](const Tensor& x, int64_t start) { return slice(x, axis, start - 1, -1, 2); };
  const auto take_in = [&](int64_t start) {
    const Tensor own = from(y, start);
    const Tensor both = (fold == Fold::min ? minimum : maximum)(before(y, start), own, {});
    copy_into(own, where(from(joined, start), both, own));
  };
  take_in(1);
  scan_by_pairs(fold, from(y, 1), logical_and(from(joined, 1), before(joined, 1)), axis);
  take_in(2);
}

Tensor inclusive_extreme(const char* name, Fold fold, const Tensor& x, const Tensor& ids, const Segments& segments,
                         Ties ties) {
  const ScanAxis along = segments.along;
  Op op(name, {x, ids}, {{"exclusive", false}, {"reverse", along.reverse}, {"ties", ties}});
  Tensor y = copy_of(x, x.dtype());
  const auto in_order = [&](const Tensor& t) { return along.reverse ? flip(t, along.signed_axis()) : t; };
  scan_by_pairs(fold, in_order(y), in_order(segments.joined), along.signed_axis());
  op.keep_input();
  op.keep_result();
  op.keep(segments.joined);
  return op.record(std::move(y), [=](const Backward& b) {
    return cast(running_extreme_gradient(b.input(), detach(b.result()), b.grad(), along, ties, b.kept()),
                b.spec().dtype);
  });
}

Tensor running_extreme(const char* name, Fold fold, const Tensor& x, const Tensor& ids,
                       const SegmentScanOptions& options) {
  ComposedOp op(name, {x, ids},
                {{"exclusive", options.exclusive}, {"reverse", options.reverse}, {"ties", options.ties}});
  const Segments segments(x, ids, options.reverse);
  const Tensor y = inclusive_extreme(name, fold, x, ids, segments, options.ties);
  return op.result(options.exclusive ? segments.exclusive(y, identity_of(fold, x.dtype())) : y);
}

OpRow segment_scan_row(const char* name, const char* summary, Run run) {
  return {.name = name,
          .summary = summary,
          .inputs = {{"x"},
                     index_input("ids", [](const PartialCall&, const Shape& shape) { return draw_indices(shape, 2); })},
          .attrs = {attr("exclusive", false), attr("reverse", false)},
          .run = run,
          .samples = {{{{9, 2}, Shape{9}}},
                      {{{2, 6}, {2, 6}}, {{"exclusive", true}}},
                      {{{2, 5, 3}, {2, 5}}, {{"reverse", true}}},
                      {{Shape{11}, Shape{11}}, {{"exclusive", true}, {"reverse", true}}}},
          .result = {infer::first_shape}};
}

template <auto F>
OpRow running_extreme_row(const char* name, const char* summary) {
  const Run run = [](Inputs x, const Attrs& a) -> Outputs {
    return {F(x[0], x[1], {a.flag("exclusive"), a.flag("reverse"), ties_of(a)})};
  };
  return extended(segment_scan_row(name, summary, run), {ties_attr()},
                  {{{"ties", Ties::first}}, {{"ties", Ties::last}}});
}

}  // namespace

Tensor segment_cumsum(const Tensor& x, const Tensor& ids, const SegmentScanOptions& options) {
  if (autocast_widens({x})) return segment_cumsum(as_float32(x), ids, options);
  ComposedOp op("segment_cumsum", {x, ids}, {{"exclusive", options.exclusive}, {"reverse", options.reverse}});
  const Segments segments(x, ids, options.reverse);
  const Tensor y = is_floating(x.dtype()) ? gated_scan(segments.joined, x, segments.along)
                                          : linear_scan(segments.joined, cast(x, sum_dtype(x, std::nullopt)),
                                                        segments.along.signed_axis(), {options.reverse});
  return op.result(options.exclusive ? segments.exclusive(y, 0) : y);
}

Tensor segment_cummin(const Tensor& x, const Tensor& ids, const SegmentScanOptions& options) {
  return running_extreme("segment_cummin", Fold::min, x, ids, options);
}

Tensor segment_cummax(const Tensor& x, const Tensor& ids, const SegmentScanOptions& options) {
  return running_extreme("segment_cummax", Fold::max, x, ids, options);
}

std::vector<OpRow> detail::segment_scan_rows() {
  return {
      giving(infer::summed,
             segment_scan_row("segment_cumsum", "The running sum, which starts anew where the id changes.",
                              [](Inputs x, const Attrs& a) -> Outputs {
                                return {segment_cumsum(x[0], x[1], {a.flag("exclusive"), a.flag("reverse")})};
                              })),
      running_extreme_row<segment_cummin>("segment_cummin",
                                          "The running minimum, which starts anew where the id changes."),
      running_extreme_row<segment_cummax>("segment_cummax",
                                          "The running maximum, which starts anew where the id changes."),
  };
}

}  // namespace subgrad
