#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/index/resample.hpp>
#include <subgrad/ops/nn/interpolate.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad {

using namespace detail;

namespace {

/// One axis that changes its size.
struct Resize {
  size_t axis;
  int64_t from;
  int64_t to;
  /// The distance between two new elements, in old ones.
  double step;

  int64_t inside(double place) const {
    return static_cast<int64_t>(std::clamp(place, 0.0, static_cast<double>(from - 1)));
  }
};

/// `any_size` if it is not known, or is no size.
int64_t scaled_size(int64_t size, double factor) {
  const double scaled = std::floor(static_cast<double>(size) * factor);
  return size >= 0 && scaled >= 0 && scaled < 0x1p62 ? static_cast<int64_t>(scaled) : any_size;
}

Ints resized_axes(const Shape& shape, Ints axes) {
  if (!axes.empty()) {
    checked_axes(axes, shape);
    for (int64_t& axis : axes) axis = static_cast<int64_t>(checked_axis(axis, shape));
    return axes;
  }
  if (shape.size() < 3)
    fail<ShapeError>("the input must be [batch, channels, ...] with an axis to resize, not ", shape);
  for (int64_t axis = 2; axis < std::ssize(shape); ++axis) axes.push_back(axis);
  return axes;
}

std::vector<Resize> checked_resizes(const Shape& shape, const InterpolateOptions& options) {
  const Ints& sizes = options.size.list();
  const std::optional<double> factor = options.scale_factor;
  if (sizes.empty() != factor.has_value()) fail<ValueError>("give either a size or a scale_factor");
  if (factor && !(*factor > 0 && std::isfinite(*factor)))
    fail<ValueError>("the scale_factor must be finite and above 0, not ", *factor);
  const Ints axes = resized_axes(shape, options.axes);
  if (sizes.size() > 1 && sizes.size() != axes.size())
    fail<ValueError>("the size must be one number, or one for each of the axes ", axes, ", not ", sizes);
  std::vector<Resize> resizes;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t from = shape[axes[i]];
    const int64_t to = factor ? scaled_size(from, *factor) : sizes[i % sizes.size()];
    if (to == from) continue;
    if (to < 0 || from == 0 || infer::times(from, infer::plus(to, 1)) < 0)
      fail<ShapeError>("axis ", axes[i], " of shape ", shape, " cannot be resized ",
                       factor ? text("by ", *factor) : text("to ", to));
    double step = factor ? 1 / *factor : static_cast<double>(from) / static_cast<double>(to);
    if (options.align_corners) step = to > 1 ? static_cast<double>(from - 1) / static_cast<double>(to - 1) : 0;
    resizes.push_back({static_cast<size_t>(axes[i]), from, to, step});
  }
  return resizes;
}

/// The last bit of a coordinate decides which element is the nearest. So it is rounded to float32 as PyTorch's is,
/// unless that would repeat the elements unevenly under a whole factor, or miss some of a very long axis.
AxisPicks nearest_picks(const Resize& r, bool by_centre) {
  const int64_t repeats = r.to / r.from;
  if (r.to % r.from == 0 && r.step == 1 / static_cast<double>(std::max<int64_t>(repeats, 1)))
    return {r.axis, r.to, [repeats](int64_t position) { return position / repeats; }};
  return {r.axis, r.to, [r, by_centre](int64_t position) {
            const double start = static_cast<double>(position) + (by_centre ? 0.5 : 0);
            if (std::max(r.from, r.to) > (1 << 23)) return r.inside(start * r.step);
            return r.inside(static_cast<float>(start) * static_cast<float>(r.step));
          }};
}

/// The weight of an element at a distance, which is exactly 0 at the whole numbers above 0.
double kernel_at(double distance, bool is_cubic, double a) {
  const double d = std::abs(distance);
  if (!is_cubic) return std::max(1 - d, 0.0);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

/// A tap beyond an end reads the element at that end.
AxisMap plain_map(const Resize& r, bool is_cubic, bool align_corners) {
  return {r.axis, r.to, [=](int64_t position, AddTap add) {
            const auto i = static_cast<double>(position);
            const auto last = static_cast<double>(r.from - 1);
            // Under `align_corners`, dividing last makes a coordinate that should be whole exactly so.
            double at =
                align_corners ? i * last / std::max(static_cast<double>(r.to - 1), 1.0) : (i + 0.5) * r.step - 0.5;
            if (!is_cubic) at = std::clamp(at, 0.0, last);
            // Taps that read one element are joined, or an infinity there would meet weights of both signs.
            const int radius = is_cubic ? 2 : 1;
            double weight = 0;
            for (int tap = 1 - radius; tap <= radius; ++tap) {
              const double place = std::floor(at) + tap;
              weight += kernel_at(place - at, is_cubic, -0.75);
              if (tap == radius || r.inside(place + 1) != r.inside(place))
                add(r.inside(place), std::exchange(weight, 0));
            }
          }};
}

/// Taps beyond the ends are left out, and the rest are scaled to a sum of 1.
AxisMap widened_map(const Resize& r, bool is_cubic) {
  return {r.axis, r.to, [=](int64_t position, AddTap add) {
            const double at = (static_cast<double>(position) + 0.5) * r.step - 0.5;
            const double width = std::max(r.step, 1.0);
            const double radius = is_cubic ? 2 * width : width;
            const auto weight = [&](int64_t place) {
              return kernel_at((static_cast<double>(place) - at) / width, is_cubic, -0.5);
            };
            const int64_t first = r.inside(at - radius);
            const int64_t last = r.inside(at + radius);
            double total = 0;
            for (int64_t place = first; place <= last; ++place) total += weight(place);
            for (int64_t place = first; place <= last; ++place) add(place, weight(place) / total);
          }};
}

MaybeShape interpolated_shape(const PartialCall& call) {
  if (call.is_pending("axes")) return infer::any_sizes(call.rank());
  Shape shape = call.x();
  const Ints axes = resized_axes(shape, call.attrs.has("axes") ? call.attrs.integers("axes") : Ints());
  const Shape sizes = call.is_given("size") ? call.sizes_in("size").value_or(Shape()) : Shape();
  for (size_t i = 0; i < axes.size(); ++i) {
    int64_t& size = shape[axes[i]];
    size = !sizes.empty()                   ? sizes[i % sizes.size()]
           : call.attrs.has("scale_factor") ? scaled_size(size, call.attrs.real("scale_factor"))
                                            : any_size;
  }
  return shape;
}

Outputs run_interpolate(Inputs x, const Attrs& a) {
  InterpolateOptions options{.mode = choice_of<Interpolation>(a, "mode"),
                             .align_corners = a.flag("align_corners"),
                             .antialias = a.flag("antialias")};
  if (a.has("size")) options.size = a.integers("size");
  if (a.has("scale_factor")) options.scale_factor = a.real("scale_factor");
  if (a.has("axes")) options.axes = a.integers("axes");
  return {interpolate(x[0], options)};
}

/// The sizes before the last three.
Shape batch_of(const Tensor& x, int64_t factor) {
  if (factor < 1 || factor > INT32_MAX) fail<ValueError>("the factor must be from 1 to ", INT32_MAX, ", not ", factor);
  if (x.rank() < 3) fail<ShapeError>("the input must be [..., channels, height, width], not of shape ", x.shape());
  return Shape(std::span<const int64_t>(x.shape()).first(x.shape().size() - 3));
}

int64_t part_of(int64_t size, int64_t parts) { return size < 0 || parts < 1 ? any_size : size / parts; }

template <bool Shuffles>
MaybeShape shuffled_shape(const PartialCall& call) {
  const int64_t factor = call.size_in("factor");
  Shape shape =
      infer::with(call.x(), -3, (Shuffles ? part_of : infer::times)(call.size(0, -3), infer::times(factor, factor)));
  for (const int64_t axis : {-2, -1})
    shape = infer::with(shape, axis, (Shuffles ? infer::times : part_of)(call.size(0, axis), factor));
  return shape;
}

}  // namespace

AxisMap detail::antialiased_map(size_t axis, int64_t from, int64_t to, bool is_cubic) {
  return widened_map({axis, from, to, static_cast<double>(from) / static_cast<double>(to)}, is_cubic);
}

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  const auto unless_empty = [](const Ints& list) { return list.empty() ? std::nullopt : std::optional(list); };
  ComposedOp op("interpolate", {x},
                {{"size", unless_empty(options.size.list())},
                 {"scale_factor", options.scale_factor},
                 {"mode", options.mode},
                 {"align_corners", options.align_corners},
                 {"antialias", options.antialias},
                 {"axes", unless_empty(options.axes)}});
  const Interpolation mode = options.mode;
  const bool is_cubic = mode == Interpolation::cubic;
  if ((options.align_corners || options.antialias) && !is_cubic && mode != Interpolation::linear)
    fail<ValueError>(options.antialias ? "antialias" : "align_corners", " needs the mode linear or cubic, not ",
                     name_of(mode));
  const bool is_nearest = mode == Interpolation::nearest || mode == Interpolation::nearest_exact;
  std::vector<AxisPicks> picks;
  std::vector<AxisMap> maps;
  for (const Resize& resize : checked_resizes(x.shape(), options)) {
    if (is_nearest) {
      picks.push_back(nearest_picks(resize, mode == Interpolation::nearest_exact));
    } else if (mode == Interpolation::area) {
      maps.push_back(area_map(x.shape(), resize.axis, resize.to));
    } else {
      maps.push_back(options.antialias ? widened_map(resize, is_cubic)
                                       : plain_map(resize, is_cubic, options.align_corners));
    }
  }
  if (is_nearest) return op.result(pick("interpolate", x, picks));
  return op.result(resample("interpolate", is_floating(x.dtype()) ? x : cast(x, DType::float32), maps));
}

Tensor pixel_shuffle(const Tensor& x, int64_t factor) {
  ComposedOp op("pixel_shuffle", {x}, {{"factor", factor}});
  const Shape batch = batch_of(x, factor);
  if (x.size(-3) % (factor * factor) != 0)
    fail<ShapeError>("the ", x.size(-3), " channels of shape ", x.shape(), " are no multiple of ", factor, " * ",
                     factor);
  const int64_t channels = x.size(-3) / (factor * factor);
  const Tensor cells = reshape(x, {numel(batch) * channels, factor, factor, x.size(-2), x.size(-1)});
  return op.result(reshape(permute(cells, {0, 3, 1, 4, 2}),
                           infer::joined(batch, {channels, x.size(-2) * factor, x.size(-1) * factor})));
}

Tensor pixel_unshuffle(const Tensor& x, int64_t factor) {
  ComposedOp op("pixel_unshuffle", {x}, {{"factor", factor}});
  const Shape batch = batch_of(x, factor);
  if (x.size(-2) % factor != 0 || x.size(-1) % factor != 0)
    fail<ShapeError>("the height and the width of shape ", x.shape(), " must be multiples of ", factor);
  const int64_t rows = x.size(-2) / factor;
  const int64_t cols = x.size(-1) / factor;
  const Tensor cells = reshape(x, {numel(batch) * x.size(-3), rows, factor, cols, factor});
  return op.result(
      reshape(permute(cells, {0, 2, 4, 1, 3}), infer::joined(batch, {x.size(-3) * factor * factor, rows, cols})));
}

std::vector<OpRow> detail::interpolate_rows() {
  using enum Interpolation;
  return {
      {.name = "interpolate",
       .summary = "Resizes the axes after the channels, to a size or by a factor.",
       .inputs = {{"x"}},
       .attrs = {optional_attr("size", Kind::integers), optional_attr("scale_factor", Kind::number),
                 choice_attr("mode", nearest, area), attr("align_corners", false), attr("antialias", false),
                 optional_attr("axes", Kind::integers)},
       .run = run_interpolate,
       .samples = {{{{2, 1, 2, 3}}, {{"scale_factor", 2.0}}},
                   {{{1, 2, 5}}, {{"size", 3}}},
                   {{{4, 2}}, {{"size", 7}, {"mode", nearest_exact}, {"axes", Ints{0}}}},
                   {{{1, 2, 3, 2}}, {{"scale_factor", 1.5}, {"mode", linear}}},
                   {{{1, 1, 3, 4}}, {{"size", Ints{5, 3}}, {"mode", cubic}, {"align_corners", true}}},
                   {{{1, 1, 5, 4}}, {{"size", Ints{2, 3}}, {"mode", linear}, {"antialias", true}}},
                   {{{1, 1, 2, 7}}, {{"size", 3}, {"mode", cubic}, {"antialias", true}}},
                   {{{1, 2, 5}}, {{"size", 3}, {"mode", area}}}},
       .result = {interpolated_shape,
                  [](const PartialCall& c) {
                    return c.attrs.word("mode").starts_with("nearest") ? infer::promoted(c) : infer::floating(c);
                  }}},
      {.name = "pixel_shuffle",
       .summary = "Turns each factor * factor channels into the pixels of a square.",
       .inputs = {{"x"}},
       .attrs = {required_attr("factor", Kind::integer)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {pixel_shuffle(x[0], a.integer("factor"))}; },
       .samples = {{{{2, 4, 1, 3}}, {{"factor", 2}}}, {{{8, 2, 1}}, {{"factor", 2}}}},
       .result = {shuffled_shape<true>}},
      {.name = "pixel_unshuffle",
       .summary = "Turns the pixels of each square into factor * factor channels.",
       .inputs = {{"x"}},
       .attrs = {required_attr("factor", Kind::integer)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {pixel_unshuffle(x[0], a.integer("factor"))}; },
       .samples = {{{{1, 2, 2, 4}}, {{"factor", 2}}}, {{{1, 3, 6}}, {{"factor", 3}}}},
       .result = {shuffled_shape<false>}},
  };
}

}  // namespace subgrad
