#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/division.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/nn/grid_sample.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;

namespace {

/// The elements that the points read, as [batch, taps, points]. A weight is undefined under `nearest`.
struct Taps {
  Tensor places;
  Tensor weights;
  /// Undefined unless the padding is zeros.
  Tensor inside;
};

/// Keys' kernel with a = -0.75 at the four elements around a point that is `t` past the second.
Tensor cubic_weights(const Tensor& t) {
  constexpr double a = -0.75;
  const Tensor u = 1 - t;
  return concat({a * t * u * u, u * (1 + t - (a + 2) * t * t), t * (1 + u - (a + 2) * u * u), a * u * t * t}, 1);
}

/// Along one axis of `size`, for coordinates [batch, 1, points].
Taps taps_along(const Tensor& coordinates, int64_t size, const GridSampleOptions& options) {
  const double margin = options.align_corners ? 0 : 0.5;
  const auto last = static_cast<double>(size - 1);
  const double extent = last + 2 * margin;
  const auto reflected = [&](const Tensor& place) {
    if (extent == 0) return place * 0;
    const Tensor phase = abs(fmod(place + margin, 2 * extent));
    return where(phase <= extent, phase, 2 * extent - phase) - margin;
  };
  const bool reflects = options.padding_mode == GridPadding::reflection;
  const bool is_cubic = options.mode == Interpolation::cubic;
  // Further out all taps read the same padding, so no coordinate need be larger, and none can overflow an index.
  const double reach = options.padding_mode == GridPadding::zeros || is_cubic ? 3 : 0;
  Tensor at = (reflects ? fmod(coordinates, 4) : coordinates) * (extent / 2) + last / 2;
  if (reflects) at = reflected(at);
  at = where(at <= -reach, -reach, where(at >= last + reach, last + reach, at));

  Taps taps;
  Tensor places;
  if (options.mode == Interpolation::nearest) {
    places = round(detach(at));
  } else {
    const Tensor before = floor(detach(at));
    const Tensor t = at - before;
    places = before + reshape(is_cubic ? arange(-1, 3, 1, at.dtype()) : arange(2, at.dtype()), {-1, 1});
    taps.weights = is_cubic ? cubic_weights(t) : concat({1 - t, t}, 1);
  }
  if (reflects && is_cubic) places = reflected(places);
  const Tensor nearest_inside = clamp(places, 0.0, last);
  if (options.padding_mode == GridPadding::zeros) taps.inside = places == nearest_inside;
  taps.places = clamp(cast(nearest_inside, DType::int64), 0, size - 1);
  return taps;
}

/// `join` of each tap of `a` with each tap of `b`.
template <class F>
Tensor each_pair(const Tensor& a, const Tensor& b, F join) {
  if (!a.defined()) return b;
  return reshape(join(unsqueeze(a, 2), unsqueeze(b, 1)), {a.size(0), a.size(1) * b.size(1), a.size(2)});
}

MaybeShape sampled_shape(const PartialCall& call) {
  if (call.rank(1) < 2) return {};
  Shape shape = infer::without(call.x(1), -1);
  shape.insert_at(1, call.size(0, 1));
  return shape;
}

}  // namespace

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
  if (autocast_widens({x, grid})) return grid_sample(as_float32(x), grid, options);
  ComposedOp op(
      "grid_sample", {x, grid},
      {{"mode", options.mode}, {"padding_mode", options.padding_mode}, {"align_corners", options.align_corners}});
  const DType dtype = floating_result({x, grid});
  if (options.mode == Interpolation::area || options.mode == Interpolation::nearest_exact)
    fail<ValueError>("the mode must be nearest, linear or cubic, not ", name_of(options.mode));
  const int64_t axes = x.rank() - 2;
  if (axes < 1 || axes > 3)
    fail<ShapeError>("the input must have a batch, channels and one to three more axes, not shape ", x.shape());
  if (grid.rank() != x.rank() || grid.size(0) != x.size(0) || grid.size(-1) != axes) {
    fail<ShapeError>("an input of shape ", x.shape(), " needs a grid of its rank with shape [", x.size(0), ", ..., ",
                     axes, "], not ", grid.shape());
  }
  const int64_t batch = x.size(0);
  const int64_t channels = x.size(1);
  const int64_t pixels = numel(Shape(std::span<const int64_t>(x.shape()).subspan(2)));
  const int64_t count = numel(Shape(std::span<const int64_t>(grid.shape()).subspan(1, axes)));
  if (pixels == 0) fail<ShapeError>("the images of shape ", x.shape(), " have no element to sample");
  const Tensor points = reshape(cast(grid, compute_dtype(dtype)), {batch, 1, count, axes});

  Taps all;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t size = x.size(2 + axis);
    const Taps own = taps_along(points(ellipsis, axes - 1 - axis), size, options);
    all.places = each_pair(all.places, own.places, [&](const Tensor& a, const Tensor& b) { return a * size + b; });
    all.weights = each_pair(all.weights, own.weights, [](const Tensor& a, const Tensor& b) { return a * b; });
    all.inside = each_pair(all.inside, own.inside, logical_and);
  }
  Tensor values = reshape(cast(x, compute_dtype(dtype)), {batch, channels, pixels});
  if (all.inside.defined()) {
    // The taps outside read one more element, a zero. A weight of 0 would not hide an infinity at the border.
    values = pad(values, {0, 0, 0}, {0, 0, 1});
    all.places = where(all.inside, all.places, pixels);
  }
  const int64_t taps = all.places.size(1);
  Tensor y = take_along_axis(values, reshape(all.places, {batch, 1, taps * count}), 2);
  if (all.weights.defined()) {
    y = sum(reshape(y, {batch, channels, taps, count}) * unsqueeze(all.weights, 1), 2);
  } else {
    const Tensor marks = reshape(sum(where(isnan(points), points, 0), -1), {batch, 1, count});
    y = where(isnan(marks), marks, y);
  }
  Shape shape = infer::without(grid.shape(), -1);
  shape.insert_at(1, channels);
  return op.result(cast(reshape(y, shape), dtype));
}

std::vector<OpRow> detail::grid_sample_rows() {
  using enum Interpolation;
  AttrSpec mode = choice_attr("mode", linear, cubic);
  mode.choices = {name_of(nearest), name_of(linear), name_of(cubic)};
  return {
      {.name = "grid_sample",
       .summary = "The values of images at the points of a grid, whose coordinates run from -1 to 1.",
       .inputs = {{"x"}, {"grid", Domain::sine}},
       .attrs = {mode, choice_attr("padding_mode", GridPadding::zeros, GridPadding::reflection),
                 attr("align_corners", false)},
       .dtypes = DTypes::floats,
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {grid_sample(x[0], x[1],
                             {choice_of<Interpolation>(a, "mode"), choice_of<GridPadding>(a, "padding_mode"),
                              a.flag("align_corners")})};
       },
       .samples = {{{{2, 2, 2, 4}, {2, 1, 3, 2}}},
                   {{{1, 2, 3, 3}, {1, 2, 2, 2}}, {{"mode", nearest}, {"padding_mode", GridPadding::border}}},
                   {{{1, 1, 2, 4}, {1, 3, 1, 2}},
                    {{"mode", cubic}, {"padding_mode", GridPadding::reflection}, {"align_corners", true}}}},
       .result = {sampled_shape}},
  };
}

}  // namespace subgrad
