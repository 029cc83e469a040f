#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/minimum.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/index/sort.hpp>
#include <subgrad/ops/reduce/quantile.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/reduce/statistics.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;

namespace {

enum class NaNs : uint8_t { win, are_skipped };

/// The place of the quantile in each sorted line, as float64. NaNs sort last, so the first follows all the numbers.
Tensor place_in(const Tensor& lines, int64_t axis, double q, QuantileInterpolation interpolation, NaNs nans) {
  const Tensor is_number = lines == lines;
  const Tensor count = cast(sum(is_number, axis, {.keepdims = true, .dtype = DType::int64}), DType::float64);
  Tensor place = maximum(count - 1, 0) * q;
  if (interpolation == QuantileInterpolation::lower) place = floor(place);
  if (interpolation == QuantileInterpolation::higher) place = ceil(place);
  if (interpolation == QuantileInterpolation::nearest) place = round(place);
  if (interpolation == QuantileInterpolation::midpoint) place = (floor(place) + ceil(place)) / 2;
  return nans == NaNs::win ? where(all(is_number, axis, {.keepdims = true}), place, count) : place;
}

/// The rule keeps the lower value, and if it `blends`, also the upper value and the weight of that.
Tensor quantile_gradient(const Backward& b, AxisSet axes, Ties ties, NaNs nans, bool blends) {
  const Tensor& x = b.input();
  const Tensor g = with_kept_axes(b.grad(), x.shape(), axes);
  const Tensor at_lower = nans == NaNs::win ? logical_or(x == b.kept(0), isnan(x)) : x == b.kept(0);
  if (!blends) return given_to(at_lower, g, axes, ties);
  // One element cannot stand at both places, so under `first` and `last` the upper share goes to the next of a tie.
  const bool has_winner = ties == Ties::first || ties == Ties::last;
  Tensor at_upper = logical_and(x == b.kept(1), b.kept(2) > 0);
  if (has_winner) at_upper = logical_and(at_upper, logical_not(winner_among(at_lower, axes, ties)));
  const Tensor wide = widened(g);
  const auto share = [&](const Tensor& weight) { return where(weight > 0, wide, 0) * cast(weight, wide.dtype()); };
  return cast(given_to(at_lower, share(1 - b.kept(2)), axes, ties) + given_to(at_upper, share(b.kept(2)), axes, ties),
              x.dtype());
}

/// It calls only ops, and uses no size, so it exports through its parts.
Tensor record_quantile(Op& op, const Tensor& x, double q, std::optional<int64_t> axis, const QuantileOptions& options,
                       NaNs nans, DType dtype) {
  if (!(q >= 0 && q <= 1)) fail<ValueError>("q must be from 0 to 1, but is ", q);
  const Axes axes = axis ? Axes(*axis) : all_axes;
  const AxisSet reduced = checked_axes(axes, x.shape());
  if (reduced_count(x.shape(), reduced) == 0)
    fail<ValueError>("shape ", x.shape(), " leaves no elements to choose from");
  const int64_t along = axis.value_or(0);
  const Tensor lines = axis ? x : reshape(x, {-1});
  const Tensor sorted = sort(lines, along).values;
  const auto kept = [&](const Tensor& y) { return axis ? y : reshape(y, Shape::filled(x.shape().size(), 1)); };
  const auto value_at = [&](const Tensor& place) {
    return kept(take_along_axis(sorted, cast(place, DType::int64), along));
  };

  const Tensor place = place_in(lines, along, q, options.interpolation, nans);
  Tensor y = value_at(place);
  op.keep_input();
  op.keep(y);
  const bool blends = options.interpolation == QuantileInterpolation::linear ||
                      options.interpolation == QuantileInterpolation::midpoint;
  if (blends) {
    const Tensor upper = value_at(ceil(place));
    const Tensor weight = kept(place - floor(place));
    op.keep(upper);
    op.keep(weight);
    // The usual y + weight * (upper - y) overflows, and makes a NaN of one infinity.
    y = where(y == upper, cast(y, DType::float64), (1 - weight) * y + weight * upper);
  }
  y = clone(cast(options.keepdims ? y : squeeze(y, reduced.list()), dtype));
  return op.record(std::move(y), [=, ties = options.ties](const Backward& b) {
    return quantile_gradient(b, reduced, ties, nans, blends);
  });
}

Tensor middle(const char* name, const Tensor& x, std::optional<int64_t> axis, const ExtremeOptions& options,
              NaNs nans) {
  Op op(name, {x}, {{"axis", axis}, {"keepdims", options.keepdims}, {"ties", options.ties}});
  return record_quantile(op, x, 0.5, axis, {options.keepdims, QuantileInterpolation::lower, options.ties}, nans,
                         x.dtype());
}

Tensor any_quantile(const char* name, const Tensor& x, double q, std::optional<int64_t> axis,
                    const QuantileOptions& options, NaNs nans) {
  Op op(name, {x},
        {{"axis", axis},
         {"keepdims", options.keepdims},
         {"ties", options.ties},
         {"q", q},
         {"interpolation", options.interpolation}});
  return record_quantile(op, x, q, axis, options, nans, floating_dtype(x.dtype()));
}

OpRow order_row(const char* name, const char* summary, Run run) {
  return {.name = name,
          .summary = summary,
          .inputs = {{"x"}},
          .attrs = {optional_attr("axis", Kind::integer), attr("keepdims", false), ties_attr()},
          .run = run,
          .samples = {{{{3, 6}}, {{"axis", -1}}},
                      {{{3, 5}}},
                      {{{2, 5, 3}}, {{"axis", 1}, {"keepdims", true}, {"ties", Ties::first}}},
                      {{{2, 4}}, {{"keepdims", true}, {"ties", Ties::last}}}},
          .result = {[](const PartialCall& c) -> MaybeShape { return infer::reduced_over(c, "axis"); }}};
}

template <auto F>
Outputs run_median(Inputs x, const Attrs& a) {
  return {F(x[0], a.optional_integer("axis"), {a.flag("keepdims"), ties_of(a)})};
}

template <auto F>
Outputs run_quantile(Inputs x, const Attrs& a) {
  return {F(x[0], a.real("q"), a.optional_integer("axis"),
            {a.flag("keepdims"), choice_of<QuantileInterpolation>(a, "interpolation"), ties_of(a)})};
}

OpRow quantile_row(const char* name, const char* summary, Run run) {
  using enum QuantileInterpolation;
  OpRow row = giving(infer::floating, order_row(name, summary, run));
  for (Sample& sample : row.samples) sample.attrs.set("q", 0.3);
  return extended(std::move(row), {required_attr("q", Kind::number), choice_attr("interpolation", linear, midpoint)},
                  {{{"interpolation", higher}}, {{"interpolation", nearest}}, {{"interpolation", midpoint}}});
}

}  // namespace

Tensor median(const Tensor& x, std::optional<int64_t> axis, const ExtremeOptions& options) {
  return middle("median", x, axis, options, NaNs::win);
}

Tensor nanmedian(const Tensor& x, std::optional<int64_t> axis, const ExtremeOptions& options) {
  return middle("nanmedian", x, axis, options, NaNs::are_skipped);
}

Tensor quantile(const Tensor& x, double q, std::optional<int64_t> axis, const QuantileOptions& options) {
  return any_quantile("quantile", x, q, axis, options, NaNs::win);
}

Tensor nanquantile(const Tensor& x, double q, std::optional<int64_t> axis, const QuantileOptions& options) {
  return any_quantile("nanquantile", x, q, axis, options, NaNs::are_skipped);
}

std::vector<OpRow> detail::quantile_rows() {
  return {
      order_row("median", "The middle element, or of two the lower; a NaN wins.", run_median<median>),
      order_row("nanmedian", "The median of the elements that are not NaN.", run_median<nanmedian>),
      quantile_row("quantile", "The value at place q * (n - 1) of the sorted elements; a NaN wins.",
                   run_quantile<quantile>),
      quantile_row("nanquantile", "The quantile of the elements that are not NaN.", run_quantile<nanquantile>),
  };
}

}  // namespace subgrad
