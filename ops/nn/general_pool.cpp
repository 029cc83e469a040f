#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/index/resample.hpp>
#include <subgrad/ops/nn/general_pool.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <algorithm>
#include <functional>

namespace subgrad {

using namespace detail;
using kernels::WindowAxis;

namespace {

/// The elements that one window reads along an axis: `count` of them, from `first` on, `step` apart.
struct Stretch {
  int64_t first;
  int64_t count;
  int64_t step = 1;
};

/// The windows along one axis. None is empty.
struct Windows {
  int64_t positions;
  int64_t widest;
  std::function<Stretch(int64_t position)> at;
};

size_t first_pooled_axis(const Tensor& x, const Ints& sizes, const char* name) {
  if (sizes.empty() || sizes.size() > 3) fail<ValueError>("the ", name, " must have one to three numbers, not ", sizes);
  const Shape& shape = x.shape();
  if (shape.size() < sizes.size()) fail<ShapeError>("shape ", shape, " has fewer axes than the ", name, " ", sizes);
  const size_t first = shape.size() - sizes.size();
  if (std::find(shape.begin() + first, shape.end(), 0) != shape.end())
    fail<ShapeError>("a pooled axis of shape ", shape, " is empty");
  return first;
}

/// Less than 1 if no window fits.
int64_t positions_of(const WindowAxis& axis, bool ceil_mode) {
  const int64_t room =
      axis.size - 1 - axis.element(0, axis.taps - 1) + axis.padding + (ceil_mode ? axis.stride - 1 : 0);
  if (room < 0) return 0;
  const int64_t last = room / axis.stride;
  return axis.element(last, 0) >= axis.size && ceil_mode ? last : last + 1;
}

Stretch inside_of(const WindowAxis& axis, int64_t position) {
  const int64_t start = axis.element(position, 0);
  const auto taps_before = [&](int64_t place) {
    return std::min((std::max<int64_t>(place - start, 0) + axis.dilation - 1) / axis.dilation, axis.taps);
  };
  return {axis.element(position, taps_before(0)), taps_before(axis.size) - taps_before(0), axis.dilation};
}

std::vector<WindowAxis> checked_slides(const Tensor& x, const WindowSettings& settings, bool ceil_mode) {
  const size_t axes = settings.kernel.list().size();
  const size_t first = first_pooled_axis(x, settings.kernel.list(), "kernel");
  std::vector<WindowAxis> slides;
  for (size_t i = 0; i < axes; ++i) {
    WindowAxis axis = window_settings_at(x.shape(), i, axes, settings);
    if (axis.padding > axis.taps / 2) {
      fail<ValueError>("the padding ", settings.padding.list(), " is more than half the kernel ",
                       settings.kernel.list());
    }
    axis.positions = positions_of(axis, ceil_mode);
    if (axis.positions < 1) {
      fail<ShapeError>("a window that spans ", (axis.taps - 1) * axis.dilation + 1, " does not fit axis ", first + i,
                       " of shape ", x.shape(), " with padding ", axis.padding);
    }
    // Only a window that starts in the padding can step over the whole axis.
    for (int64_t position = 0; position < axis.positions && axis.element(position, 0) < 0 && axis.dilation > axis.size;
         ++position) {
      if (inside_of(axis, position).count == 0)
        fail<ShapeError>("with dilation ", axis.dilation, ", a window reads only padding along axis ", first + i,
                         " of shape ", x.shape());
    }
    slides.push_back(axis);
  }
  return slides;
}

std::vector<Windows> adaptive_windows(const Tensor& x, const Ints& sizes) {
  const size_t first = first_pooled_axis(x, sizes, "size");
  std::vector<Windows> windows;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const int64_t from = x.shape()[first + i];
    const int64_t to = sizes[i];
    if (to < 0) fail<ValueError>("the size ", sizes, " cannot be negative");
    if (infer::times(from, infer::plus(to, 1)) < 0)
      fail<ShapeError>("the size ", sizes, " is too large for shape ", x.shape());
    const int64_t widest = to == 0 ? 1 : from / to + (from % to == 0 ? 0 : 2);
    windows.push_back({to, widest, [from, to](int64_t position) {
                         const int64_t start = position * from / to;
                         return Stretch{start, ((position + 1) * from - 1) / to + 1 - start};
                       }});
  }
  return windows;
}

/// The places [positions, widest] that the windows read, and which of those count. A short window repeats its last.
std::pair<Tensor, Tensor> places_of(const Windows& windows) {
  const Tensor places = uninitialized({windows.positions, windows.widest}, DType::int64, Device());
  const Tensor counts = uninitialized(places.shape(), DType::boolean, Device());
  auto* place = elements_of<int64_t>(places);
  auto* count = elements_of<bool>(counts);
  for (int64_t position = 0; position < windows.positions; ++position) {
    const Stretch run = windows.at(position);
    for (int64_t tap = 0; tap < windows.widest; ++tap) {
      *place++ = run.first + std::min(tap, run.count - 1) * run.step;
      *count++ = tap < run.count;
    }
  }
  return {copy_on(current_device, places), copy_on(current_device, counts)};
}

/// The maximum over `axes`, in which only the elements under `counts` share the gradient.
Tensor shared_maximum(const Tensor& values, const Tensor& counts, const Ints& axes, bool splits) {
  Op op("max_pool", {values});
  op.keep_input();
  op.keep_result();
  op.keep(counts);
  return op.record(reduce_max(values, axes, {.keepdims = true}), [axes, splits](const Backward& b) {
    const Tensor hits = logical_and(b.kept(), logical_or(b.input() == b.result(), isnan(b.input())));
    return where(hits, splits ? b.grad() / sum(hits, axes, {.keepdims = true}) : b.grad(), 0);
  });
}

/// By gathering what the windows see.
Tensor gathered_maxima(const Tensor& x, const std::vector<Windows>& windows, Ties ties) {
  const int64_t first = x.rank() - std::ssize(windows);
  // Overlapping windows add up their gradients, which in a half type would round them twice.
  Tensor y = x.requires_grad() ? widened(x) : x;
  Tensor counts;
  Ints taps;
  // From the last axis to the first, so that the first or the last of a tie is that in row-major order.
  for (int64_t axis = x.rank() - 1; axis >= first; --axis) {
    const auto [places, own_counts] = places_of(windows[axis - first]);
    y = take(y, places, axis);
    if (ties == Ties::first || ties == Ties::last) {
      y = reduce_max(y, axis + 1, {.ties = ties});
      continue;
    }
    const Tensor laid = reshape(own_counts, infer::joined(places.shape(), Shape::filled(2 * taps.size(), 1)));
    counts = counts.defined() ? logical_and(counts, laid) : laid;
    taps.push_back(-1 - 2 * std::ssize(taps));
  }
  if (counts.defined()) y = squeeze(shared_maximum(y, counts, taps, ties == Ties::split), taps);
  return cast(y, x.dtype());
}

/// By the kernel of `max_pool2d`. What `ceil_mode` adds comes after the elements, so it is never the first maximum.
Tensor first_maxima_of_planes(const Tensor& x, const WindowAxis& rows, const WindowAxis& cols) {
  const auto excess = [](const WindowAxis& axis) {
    return std::max<int64_t>(axis.element(axis.positions - 1, axis.taps) - axis.size - axis.padding, 0);
  };
  Tensor planes = x;
  if (excess(rows) > 0 || excess(cols) > 0) {
    const Ints none = Ints::filled(x.shape().size(), 0);
    planes = pad(x, none, infer::with(infer::with(none, -2, excess(rows)), -1, excess(cols)),
                 {identity_of(kernels::Fold::max, x.dtype())});
    if (is_channels_last(x)) planes = channels_last(planes);
  }
  return max_pool2d(planes, {rows.taps, cols.taps}, {{rows.stride, cols.stride}, {rows.padding, cols.padding}});
}

Tensor first_maxima(const Tensor& x, const std::vector<WindowAxis>& slides) {
  if (slides.size() == 1) return squeeze(first_maxima_of_planes(unsqueeze(x, -2), {}, slides[0]), -2);
  if (slides.size() == 2) return first_maxima_of_planes(x, slides[0], slides[1]);
  const Tensor planes = first_maxima_of_planes(x.requires_grad() ? widened(x) : x, slides[1], slides[2]);
  const int64_t pixels = slides[1].positions * slides[2].positions;
  const Tensor columns = reshape(planes, infer::with(infer::without(planes.shape(), -1), -1, pixels));
  const Tensor y = first_maxima_of_planes(columns, slides[0], {.size = pixels, .positions = pixels});
  return cast(reshape(y, infer::with(planes.shape(), -3, slides[0].positions)), x.dtype());
}

MaybeShape inferred_pool_shape(const PartialCall& call) {
  const int64_t axes = call.length_of("kernel");
  if (axes < 0) return infer::any_sizes(call.rank());
  Shape shape = call.x();
  for (int64_t back = 1; back <= axes; ++back) {
    const auto setting = [&](const char* name) { return inferred_setting(call, name, back); };
    const bool has_stride = call.is_given("stride") && call.length_of("stride") != 0;
    const WindowAxis axis{.size = call.size(0, -back),
                          .taps = setting("kernel"),
                          .stride = setting(has_stride ? "stride" : "kernel"),
                          .padding = setting("padding"),
                          .dilation = call.is_given("dilation") ? setting("dilation") : 1};
    const bool known = call.pending.empty() &&
                       std::min({axis.size, axis.taps, axis.stride, axis.padding + 1, axis.dilation}) > 0 &&
                       std::max({axis.size, axis.taps, axis.stride, axis.padding, axis.dilation}) <= INT32_MAX;
    const int64_t positions = known ? positions_of(axis, call.attrs.flag("ceil_mode")) : 0;
    shape = infer::with(shape, -back, positions > 0 ? positions : any_size);
  }
  return shape;
}

MaybeShape adaptive_shape(const PartialCall& call) {
  const MaybeShape sizes = call.sizes_in("size");
  if (!sizes || sizes->size() > call.x().size()) return infer::any_sizes(call.rank());
  return infer::joined(Shape(std::span<const int64_t>(call.x()).first(call.x().size() - sizes->size())), *sizes);
}

}  // namespace

Tensor max_pool(const Tensor& x, const Ints& kernel, const MaxPoolOptions& options) {
  const PerAxis sizes = kernel;
  const PerAxis& stride = or_kernel(options.stride, sizes);
  ComposedOp op("max_pool", {x},
                {{"kernel", kernel},
                 {"stride", stride.list()},
                 {"padding", options.padding.list()},
                 {"ties", options.ties},
                 {"dilation", options.dilation.list()},
                 {"ceil_mode", options.ceil_mode}});
  const std::vector<WindowAxis> slides =
      checked_slides(x, {sizes, stride, options.padding, options.dilation}, options.ceil_mode);
  if (options.ties == Ties::first && std::ranges::all_of(slides, [](const WindowAxis& s) { return s.dilation == 1; }))
    return op.result(first_maxima(x, slides));
  std::vector<Windows> windows;
  windows.reserve(slides.size());
  for (const WindowAxis& axis : slides) {
    windows.push_back({axis.positions, std::min(axis.taps, axis.size),
                       [axis](int64_t position) { return inside_of(axis, position); }});
  }
  return op.result(gathered_maxima(x, windows, options.ties));
}

Tensor avg_pool(const Tensor& x, const Ints& kernel, const AvgPoolOptions& options) {
  const PerAxis sizes = kernel;
  const PerAxis& stride = or_kernel(options.stride, sizes);
  ComposedOp op("avg_pool", {x},
                {{"kernel", kernel},
                 {"stride", stride.list()},
                 {"padding", options.padding.list()},
                 {"ceil_mode", options.ceil_mode},
                 {"count_include_pad", options.count_include_pad}});
  require_floating(x);
  std::vector<AxisMap> maps;
  for (const WindowAxis& axis : checked_slides(x, {sizes, stride, options.padding}, options.ceil_mode)) {
    const auto taps = [axis, counts_padding = options.count_include_pad](int64_t position, AddTap add) {
      const Stretch run = inside_of(axis, position);
      const int64_t padded = std::min(axis.taps, axis.size + axis.padding - axis.element(position, 0));
      const double weight = 1 / static_cast<double>(counts_padding ? padded : run.count);
      for (int64_t tap = 0; tap < run.count; ++tap) add(run.first + tap, weight);
    };
    maps.push_back({x.shape().size() - kernel.size() + maps.size(), axis.positions, taps});
  }
  return op.result(resample("avg_pool", x, maps));
}

Tensor adaptive_max_pool(const Tensor& x, const Ints& size, const AdaptiveMaxPoolOptions& options) {
  ComposedOp op("adaptive_max_pool", {x}, {{"size", size}, {"ties", options.ties}});
  const std::vector<Windows> windows = adaptive_windows(x, size);
  Ints kernel;
  Ints axes;
  for (int64_t axis = -std::ssize(size); const Windows& each : windows) {
    if (each.positions * each.widest == x.size(axis)) kernel.push_back(each.widest);
    axes.push_back(axis++);
  }
  if (size == Ints::filled(size.size(), 1))
    return op.result(reduce_max(x, axes, {.keepdims = true, .ties = options.ties}));
  const bool tiles = kernel.size() == size.size() &&
                     std::ranges::equal(axes, size, [&](int64_t axis, int64_t to) { return x.size(axis) % to == 0; });
  return op.result(tiles ? max_pool(x, kernel, {.ties = options.ties}) : gathered_maxima(x, windows, options.ties));
}

Tensor adaptive_avg_pool(const Tensor& x, const Ints& size) {
  ComposedOp op("adaptive_avg_pool", {x}, {{"size", size}});
  require_floating(x);
  std::vector<AxisMap> maps;
  Ints axes;
  for (const Windows& windows : adaptive_windows(x, size)) {
    axes.push_back(x.rank() - std::ssize(size) + std::ssize(axes));
    maps.push_back(area_map(x.shape(), static_cast<size_t>(axes.back()), windows.positions));
  }
  const bool is_global = size == Ints::filled(size.size(), 1);
  return op.result(is_global ? mean(x, axes, {.keepdims = true}) : resample("adaptive_avg_pool", x, maps));
}

Tensor max_pool1d(const Tensor& x, const PerAxis& kernel, const MaxPoolOptions& options) {
  return max_pool(x, for_axes("max_pool1d", "kernel size", kernel, 1), options);
}

Tensor avg_pool1d(const Tensor& x, const PerAxis& kernel, const AvgPoolOptions& options) {
  return avg_pool(x, for_axes("avg_pool1d", "kernel size", kernel, 1), options);
}

Tensor max_pool3d(const Tensor& x, const PerAxis& kernel, const MaxPoolOptions& options) {
  return max_pool(x, for_axes("max_pool3d", "kernel size", kernel, 3), options);
}

Tensor avg_pool3d(const Tensor& x, const PerAxis& kernel, const AvgPoolOptions& options) {
  return avg_pool(x, for_axes("avg_pool3d", "kernel size", kernel, 3), options);
}

Tensor adaptive_max_pool1d(const Tensor& x, const PerAxis& size, const AdaptiveMaxPoolOptions& options) {
  return adaptive_max_pool(x, for_axes("adaptive_max_pool1d", "size", size, 1), options);
}

Tensor adaptive_avg_pool1d(const Tensor& x, const PerAxis& size) {
  return adaptive_avg_pool(x, for_axes("adaptive_avg_pool1d", "size", size, 1));
}

Tensor adaptive_max_pool2d(const Tensor& x, const PerAxis& size, const AdaptiveMaxPoolOptions& options) {
  return adaptive_max_pool(x, for_axes("adaptive_max_pool2d", "size", size, 2), options);
}

Tensor adaptive_avg_pool2d(const Tensor& x, const PerAxis& size) {
  return adaptive_avg_pool(x, for_axes("adaptive_avg_pool2d", "size", size, 2));
}

Tensor adaptive_max_pool3d(const Tensor& x, const PerAxis& size, const AdaptiveMaxPoolOptions& options) {
  return adaptive_max_pool(x, for_axes("adaptive_max_pool3d", "size", size, 3), options);
}

Tensor adaptive_avg_pool3d(const Tensor& x, const PerAxis& size) {
  return adaptive_avg_pool(x, for_axes("adaptive_avg_pool3d", "size", size, 3));
}

std::vector<OpRow> detail::general_pool_rows() {
  const AttrSpec kernel = required_attr("kernel", Kind::integers);
  const AttrSpec stride = optional_attr("stride", Kind::integers);
  const AttrSpec size = required_attr("size", Kind::integers);
  const Sample line{{{2, 6}}, {{"kernel", Ints{3}}, {"stride", 2}, {"padding", 1}, {"ceil_mode", true}}};
  const Sample volume{{{1, 3, 2, 3}}, {{"kernel", Ints{2, 2, 2}}, {"stride", Ints{1, 1, 2}}, {"ceil_mode", true}}};
  const Sample uneven{{{2, 5, 3}}, {{"size", Ints{3, 2}}}};
  const Sample global{{{2, 3, 2}}, {{"size", Ints{1, 1}}}};
  return {
      {.name = "max_pool",
       .summary = "The largest element of each window over the last one to three axes; a NaN wins.",
       .inputs = {{"x"}},
       .attrs = {kernel, stride, attr("padding", Ints{0}), ties_attr(Ties::first), attr("dilation", Ints{1}),
                 attr("ceil_mode", false)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {
             max_pool(x[0], a.integers("kernel"),
                      {stride_of(a), a.integers("padding"), ties_of(a), a.integers("dilation"), a.flag("ceil_mode")})};
       },
       .samples = {line,
                   volume,
                   {{{1, 4, 4}}, {{"kernel", Ints{2, 2}}, {"stride", 1}, {"padding", 1}, {"dilation", 2}}},
                   {{{1, 3, 4}}, {{"kernel", Ints{2, 3}}, {"stride", 2}, {"padding", 1}, {"ties", Ties::split}}}},
       .result = {inferred_pool_shape},
       .batch = batch::leading},
      {.name = "avg_pool",
       .summary = "The mean of each window over the last one to three axes.",
       .inputs = {{"x"}},
       .attrs = {kernel, stride, attr("padding", Ints{0}), attr("ceil_mode", false), attr("count_include_pad", true)},
       .dtypes = DTypes::floats,
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {avg_pool(x[0], a.integers("kernel"),
                          {stride_of(a), a.integers("padding"), a.flag("ceil_mode"), a.flag("count_include_pad")})};
       },
       .samples = {line,
                   volume,
                   {{{1, 3, 4}},
                    {{"kernel", Ints{2, 3}}, {"stride", 2}, {"padding", 1}, {"count_include_pad", false}}}},
       .result = {inferred_pool_shape},
       .batch = batch::leading},
      {.name = "adaptive_max_pool",
       .summary = "The largest element of each of a given number of windows over the last axes; a NaN wins.",
       .inputs = {{"x"}},
       .attrs = {size, ties_attr(Ties::first)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {adaptive_max_pool(x[0], a.integers("size"), {ties_of(a)})};
       },
       .samples =
           {uneven, global, {{{2, 6}}, {{"size", Ints{3}}}}, {{{2, 5}}, {{"size", Ints{3}}, {"ties", Ties::split}}}},
       .result = {adaptive_shape},
       .batch = batch::leading},
      {.name = "adaptive_avg_pool",
       .summary = "The mean of each of a given number of windows over the last axes.",
       .inputs = {{"x"}},
       .attrs = {size},
       .dtypes = DTypes::floats,
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {adaptive_avg_pool(x[0], a.integers("size"))}; },
       .samples = {uneven, global, {{{2, 3}}, {{"size", Ints{5}}}}},
       .result = {adaptive_shape},
       .batch = batch::leading},
  };
}

}  // namespace subgrad
