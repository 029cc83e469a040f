// Convolutions, pools, and the ops that resize, pad, sample or normalize images.

#include <subgrad/core/from_values.hpp>
#include <subgrad/onnx/export/symbol.hpp>

#include <cmath>

namespace subgrad::detail::onnx {
namespace {

/// One number stands for each of the axes.
Ints per_axis(const Call& c, const char* attr, size_t axes) {
  const Ints list = c.attrs.integers(attr);
  return list.size() == 1 ? Ints::filled(axes, list[0]) : list;
}

Ints both_ends(const Ints& padding) { return infer::joined(padding, padding); }

Symbol conv(const Call& c) {
  const std::string& op = c.step.op;
  const auto axes = static_cast<size_t>(op[op.size() - 2] - '0');
  const bool batched = c.fact().rank() == static_cast<int64_t>(axes) + 2;
  Attributes attrs = {{"strides", per_axis(c, "stride", axes)},
                      {"pads", both_ends(per_axis(c, "padding", axes))},
                      {"dilations", per_axis(c, "dilation", axes)},
                      {"group", c.attrs.integer("groups")}};
  const bool is_transposed = c.attrs.has("output_padding");
  Symbol x = batched ? c[0] : unsqueeze(c[0], {0});
  if (is_transposed) {
    // Runtimes take only an output padding that is less than the stride, so whole strides become zeros in the input.
    Ints extra = per_axis(c, "output_padding", axes);
    const Ints strides = per_axis(c, "stride", axes);
    const Ints none = Ints::filled(2 * axes + 4, 0);
    Ints pads = none;
    for (size_t i = 0; i < axes && extra.size() == axes && strides.size() == axes && strides[i] > 0; ++i) {
      pads[axes + 4 + i] = extra[i] / strides[i];
      extra[i] %= strides[i];
    }
    if (pads != none) x = node("Pad", {x, x.ints(pads)});
    attrs["output_padding"] = extra;
  }
  const Symbol y = node(is_transposed ? "ConvTranspose" : "Conv", {x, c[1], c[2]}, attrs);
  return batched ? y : node("Squeeze", {y, y.ints({0})});
}

/// The input of an op that takes only floats in ONNX.
Symbol as_floats(const Call& c) {
  if (c.work == DType::int64) unsupported("of int64");
  return is_floating(c.work) ? c[0] : cast(c.raw(0), DType::float64);
}

Symbol pool(const Call& c) {
  const Symbol x = as_floats(c);
  const size_t axes = c.is("max_pool avg_pool") ? c.attrs.integers("kernel").size() : 2;
  const bool strided = c.attrs.has("stride") && !c.attrs.integers("stride").empty();
  Attributes attrs = {{"kernel_shape", per_axis(c, "kernel", axes)},
                      {"strides", per_axis(c, strided ? "stride" : "kernel", axes)},
                      {"pads", both_ends(per_axis(c, "padding", axes))}};
  const bool averages = c.is("avg_pool2d avg_pool");
  if (averages) attrs["count_include_pad"] = c.is("avg_pool2d") || c.attrs.flag("count_include_pad") ? 1 : 0;
  if (c.attrs.has("dilation")) attrs["dilations"] = per_axis(c, "dilation", axes);
  const bool rounds_up = c.attrs.has("ceil_mode") && c.attrs.flag("ceil_mode");
  if (rounds_up) attrs["ceil_mode"] = 1;
  const char* const op = averages ? "AveragePool" : "MaxPool";
  const int64_t first = -static_cast<int64_t>(axes);
  const bool has_channels = c.fact().shape && c.fact().rank() == 2 - first;
  Symbol y = node(op, {has_channels ? x : reshape(x, concat({x.ints({-1, 1}), sizes(x, first)}))}, attrs);
  // Opset 17 infers a size with the last window that `ceil_mode` leaves out, and runtimes trust it. A slice corrects
  // it.
  const Fact& result = c.facts.at(c.step.outputs[0]);
  for (int64_t axis = first; axis < 0 && rounds_up && result.shape; ++axis) {
    if (const int64_t count = result.size(axis); count > 0)
      y = node("Slice", {y, y.ints({0}), y.ints({count}), y.ints({axis})});
  }
  if (has_channels) return y;
  return reshape(y, concat({sizes(x, 0, first), sizes(y, first)}));
}

/// The places [to, taps] that adaptive windows over `from` elements read, and the last place of each as a column. A
/// short window goes on past its last.
std::pair<Symbol, Symbol> adaptive_places(const Symbol& from, const Symbol& to) {
  const Symbol start = trailing(iota(to), 1) * from;
  return {start / to + iota(from / to + 2), (start + from - 1) / to};
}

/// The means of the elements at `places` [new size, taps] along `axis`. One whose weight is 0 is not read.
Symbol weighted_means(const Symbol& x, int64_t axis, int64_t rank, const Symbol& places, const Symbol& weights) {
  const Symbol shares = trailing(cast(weights / node("ReduceSum", {weights, x.ints({1})}), x.dtype), rank - 1 - axis);
  const Symbol terms = where(equal(shares, 0), x.like(0), gather(x, places, axis)) * shares;
  return node("ReduceSum", {terms, x.ints({axis + 1})}, {{"keepdims", 0}});
}

Symbol area_means(const Symbol& x, int64_t axis, int64_t rank, const Symbol& to) {
  const auto [places, last] = adaptive_places(size(x, axis), to);
  return weighted_means(x, axis, rank, node("Min", {places, last}), cast(negated(places > last), DType::float64));
}

Symbol adaptive_pool(const Call& c) {
  const Ints wanted = c.attrs.integers("size");
  const int64_t rank = c.fact().rank();
  const bool averages = c.is("adaptive_avg_pool");
  Symbol y = as_floats(c);
  for (int64_t axis = rank - std::ssize(wanted); const int64_t to : wanted) {
    const Symbol count = c.constant(to, DType::int64);
    if (to == 1) {
      y = node(averages ? "ReduceMean" : "ReduceMax", {y}, {{"axes", Ints{axis}}});
    } else if (averages) {
      y = area_means(y, axis, rank, count);
    } else {
      const auto [places, last] = adaptive_places(size(y, axis), count);
      y = node("ReduceMax", {gather(y, node("Min", {places, last}), axis)},
               {{"axes", Ints{axis + 1}}, {"keepdims", 0}});
    }
    ++axis;
  }
  return y;
}

Symbol antialiased(const Call& c, const Symbol& x, int64_t axis, const Symbol& to, const Symbol& step) {
  const bool is_linear = c.attrs.word("mode") == "linear";
  const Symbol at = (trailing(cast(iota(to), DType::float64), 1) + 0.5) * step - 0.5;
  const Symbol width = node("Max", {step, step.like(1)});
  const Symbol radius = cast(node("Ceil", {width * (is_linear ? 1 : 2)}), DType::int64);
  const Symbol places = cast(node("Floor", {at}), DType::int64) + (iota(radius * 2) - radius + 1);
  const Symbol inside = node("Min", {node("Max", {places, places.like(0)}), size(x, axis) - 1});
  const Symbol d = node("Abs", {cast(places, DType::float64) - at}) / width;
  const Symbol zero = d.like(0);
  const Symbol weights =
      is_linear ? node("Max", {-d + 1, zero})
                : where(d < 1, (d * 1.5 - 2.5) * d * d + 1, where(d < 2, (d - 1) * (d - 2) * (d - 2) * -0.5, zero));
  return weighted_means(x, axis, c.fact().rank(), inside, where(equal(places, inside), weights, zero));
}

/// The places that the op picks, rounded as it rounds them.
Symbol nearest_places(const Call& c, const Symbol& from, const Symbol& to, const Symbol& step) {
  const Symbol start = cast(iota(to), DType::float32) + (c.attrs.word("mode") == "nearest" ? 0 : 0.5);
  const Symbol rounded = node("Min", {cast(start * cast(step, DType::float32), DType::int64), from - 1});
  const Symbol repeats = node("Max", {to / from, to.like(1)});
  const Symbol is_even =
      node("And", {equal(repeats * from, to), equal(step, step.like(1) / cast(repeats, step.dtype))});
  return where(is_even, iota(to) / repeats, rounded);
}

Symbol interpolate(const Call& c) {
  const int64_t rank = c.fact().rank();
  Ints axes = c.attrs.has("axes") ? c.attrs.integers("axes") : Ints();
  for (int64_t& axis : axes) axis = static_cast<int64_t>(checked_axis(axis, *c.fact().shape));
  for (int64_t axis = axes.empty() ? 2 : rank; axis < rank; ++axis) axes.push_back(axis);
  const std::string& mode = c.attrs.word("mode");
  const bool aligns = c.attrs.flag("align_corners");
  const double factor = c.attrs.has("scale_factor") ? c.attrs.real("scale_factor") : 0;
  Symbol y = mode.starts_with("nearest") ? c.raw(0) : c[0];
  const Symbol listed = factor > 0 ? Symbol() : node("Expand", {c.list("size"), y.ints({std::ssize(axes)})});
  const auto new_size = [&](size_t i) {
    if (listed) return gather(listed, listed.like(static_cast<int64_t>(i)), 0);
    return cast(cast(size(y, axes[i]), DType::float64) * factor, DType::int64);
  };

  const bool repeats =
      mode.starts_with("nearest") && factor == std::floor(factor) && factor > 0 && is_floating(y.dtype);
  if (repeats || ((mode == "linear" || mode == "cubic") && !c.attrs.flag("antialias"))) {
    Attributes attrs = {{"mode", repeats ? "nearest" : mode},
                        {"coordinate_transformation_mode", std::string(repeats  ? "asymmetric"
                                                                       : aligns ? "align_corners"
                                                                                : "half_pixel")}};
    if (repeats) attrs["nearest_mode"] = std::string("floor");
    std::vector<float> scales(rank, 1);
    for (const int64_t axis : axes) scales[axis] = static_cast<float>(factor);
    if (factor > 0 && !aligns) return node("Resize", {c[0], {}, c.emitter.constant(tensor(scales))}, attrs);
    Symbols shape;
    for (int64_t axis = 0; axis < rank; ++axis) shape.push_back(sizes(y, axis, axis + 1));
    for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = trailing(new_size(i), 1);
    return node("Resize", {y, {}, {}, concat(shape)}, attrs);
  }

  // Opset 17 has no Resize that does the rest.
  for (size_t i = 0; i < axes.size(); ++i) {
    const Symbol from = size(y, axes[i]);
    const Symbol to = new_size(i);
    const auto real = [](const Symbol& count) { return cast(count, DType::float64); };
    Symbol step = factor > 0 ? c.constant(1 / factor, DType::float64) : real(from) / real(to);
    if (aligns) step = where(to > 1, real(from - 1) / real(node("Max", {to - 1, to.like(1)})), step.like(0));
    step = where(equal(from, to), step.like(1), step);
    y = mode == "area"              ? area_means(y, axes[i], rank, to)
        : c.attrs.flag("antialias") ? antialiased(c, y, axes[i], to, step)
                                    : gather(y, nearest_places(c, from, to, step), axes[i]);
  }
  return y;
}

Symbol pad_with(const Call& c) {
  const Symbol before = c.list("before");
  const Symbol after = c.list("after");
  const int64_t count = partial_call(c.step, c.facts).length_of("before");
  if (count < 0 || count > c.fact().rank()) unsupported("with widths for an unknown number of axes");
  const std::string& mode = c.attrs.word("mode");
  Symbol y = c[0];
  const int64_t first = c.fact().rank() - count;
  if (mode != "circular") {
    const Symbol none = y.ints(Ints::filled(first, 0));
    return node("Pad", {y, concat({none, before, none, after})},
                {{"mode", mode == "zeros"       ? "constant"
                          : mode == "replicate" ? "edge"
                                                : mode}});
  }
  for (int64_t i = 0; i < count; ++i) {
    const Symbol length = size(y, first + i);
    const auto width = [&](const Symbol& widths) { return gather(widths, widths.like(i), 0); };
    y = gather(y, node("Mod", {node("Range", {-width(before), length + width(after), length.like(1)}), length}),
               first + i);
  }
  return y;
}

Symbol shuffle_pixels(const Call& c) {
  const Symbol x = c[0];
  const int64_t factor = c.attrs.integer("factor");
  const bool shuffles = c.is("pixel_shuffle");
  if (shuffles && c.fact().rank() == 4)
    return node("DepthToSpace", {x}, {{"blocksize", factor}, {"mode", std::string("CRD")}});
  const Symbol side = x.ints({factor});
  const Symbol channels = shuffles ? sizes(x, -3, -2) / (side * side) : sizes(x, -3, -2);
  const Symbol rows = shuffles ? sizes(x, -2, -1) : sizes(x, -2, -1) / side;
  const Symbol cols = shuffles ? sizes(x, -1) : sizes(x, -1) / side;
  const int64_t first = c.fact().rank() - 2;
  Ints order;
  for (int64_t axis = 0; axis < first; ++axis) order.push_back(axis);
  for (const int64_t axis : shuffles ? Ints{2, 0, 3, 1} : Ints{1, 3, 0, 2}) order.push_back(first + axis);
  const Symbol cell = shuffles ? concat({side, side, rows, cols}) : concat({rows, side, cols, side});
  const Symbol y = node("Transpose", {reshape(x, concat({sizes(x, 0, -3), channels, cell}))}, {{"perm", order}});
  const Symbol image =
      shuffles ? concat({channels, rows * side, cols * side}) : concat({channels * side * side, rows, cols});
  return reshape(y, concat({sizes(x, 0, -3), image}));
}

Symbol grid_sample(const Call& c) {
  if (c.fact().rank() != 4) unsupported("over other than two axes");
  const std::string& mode = c.attrs.word("mode");
  return node("GridSample", {c[0], c[1]},
              {{"mode", mode == "nearest" ? mode : "bi" + mode},
               {"padding_mode", c.attrs.word("padding_mode")},
               {"align_corners", c.attrs.flag("align_corners") ? 1 : 0}});
}

Symbol group_norm(const Call& c) {
  const Symbol x = c[0];
  const Symbol groups = c.is("group_norm") ? x.ints({c.attrs.integer("groups")}) : sizes(x, 1, 2);
  const Symbol rows = reshape(x, concat({sizes(x, 0, 1), groups, node("ReduceProd", {sizes(x, 1)}) / groups}));
  const auto mean = [](const Symbol& terms) { return node("ReduceMean", {terms}, {{"axes", Ints{2}}}); };
  const Symbol deviation = rows - mean(rows);
  Symbol y = reshape(deviation / node("Sqrt", {mean(deviation * deviation) + c.attrs.real("eps")}), sizes(x));
  if (c.has_input(1)) y = y * trailing(c[1], c.fact().rank() - 2);
  return c.has_input(2) ? y + trailing(c[2], c.fact().rank() - 2) : y;
}

}  // namespace

Exports spatial_exports() {
  using enum Work;
  return {
      {"conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d", direct, conv},
      {"max_pool2d avg_pool2d max_pool avg_pool", direct, pool},
      {"adaptive_max_pool adaptive_avg_pool", wide, adaptive_pool},
      {"interpolate", wide, interpolate, "size"},
      {"pad_with", result, pad_with, "before after"},
      {"pixel_shuffle pixel_unshuffle", result, shuffle_pixels},
      {"grid_sample", wide, grid_sample},
      {"group_norm instance_norm", wide, group_norm},
  };
}

}  // namespace subgrad::detail::onnx
