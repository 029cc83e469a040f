// Convolutions and pools.

#include <subgrad/onnx/import/node.hpp>

#include <algorithm>

namespace subgrad::detail::onnx {
namespace {

/// A list of `count` numbers, from `least` up, which is also what each is by default.
Ints per_axis(const Node& n, const char* name, int64_t count, int64_t least) {
  if (!n.has(name)) return Ints::filled(count, least);
  const Ints& values = n.get<Ints>(name);
  if (std::ssize(values) != count ||
      std::ranges::any_of(values, [&](int64_t x) { return x < least || x > INT32_MAX; })) {
    fail<IoError>("the attribute \"", name, "\" must have ", count, " numbers of at least ", least, ", not ", values);
  }
  return values;
}

/// How a window slides over the axes after the channels. The values are vectors with an entry for each.
struct Window {
  Window(const Node& n, Value kernel)
      : axes(kernel.known_size(0, "a rank")),
        strides(per_axis(n, "strides", axes, 1)),
        dilations(per_axis(n, "dilations", axes, 1)),
        auto_pad(n.choice("auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER")),
        kernel(kernel),
        span((kernel - 1) * integers(dilations) + 1),
        input(sizes(n[0], 2, 2 + axes)) {
    if (n[0].fact().shape && n[0].rank() != axes + 2)
      fail<ShapeError>("a window of ", axes, " axes does not fit rank ", n[0].rank());
    const Value pads = integers(per_axis(n, "pads", 2 * axes, 0)) * (auto_pad == "NOTSET" ? 1 : 0);
    before = slice(pads, 0, 0, axes);
    after = slice(pads, 0, axes, 2 * axes);
  }

  bool pads_to_same() const { return auto_pad.starts_with("SAME"); }

  /// Splits a total padding between the two ends.
  void share(Value total) {
    before = auto_pad == "SAME_UPPER" ? floor_divide(total, 2) : total - floor_divide(total, 2);
    after = total - before;
  }

  /// For `auto_pad`: so that there is a position for each `stride` elements.
  void pad_automatically() {
    if (!pads_to_same()) return;
    const Value stride = integers(strides);
    share(maximum(stride.is(1) ? span - 1 : floor_divide(input - 1, stride) * stride + span - input, 0));
  }

  bool is_even() const { return equal(before, after).is(1); }

  int64_t axes;
  Ints strides;
  Ints dilations;
  std::string auto_pad;
  Value kernel;
  Value span;
  Value input;
  Value before;
  Value after;
};

/// The depth goes into the batch, and the filter's taps along it into the channels.
Value convolve_volume(Value x, Value weight, Value bias, const Window& w, const Ints& strides, int64_t groups) {
  const Value depth = floor_divide(size(x, 2) - entry(w.span, 0), strides[0]) + 1;
  const Value taps = trailing(iota(depth) * strides[0], 1) + iota(size(weight, 2)) * w.dilations[0];
  const Value planes = reshape(permute(take(x, taps, 2), {0, 2, 1, 3, 4, 5}),
                               {size(x, 0) * depth, size(x, 1) * size(weight, 2), sizes(x, 3)});
  const Value y =
      call("conv2d", {planes, reshape(weight, {size(weight, 0), count(weight, 1, 3), sizes(weight, 3)}), bias},
           {{"stride", Ints{strides[1], strides[2]}},
            {"dilation", Ints{w.dilations[1], w.dilations[2]}},
            {"groups", groups}});
  return permute(reshape(y, {size(x, 0), depth, sizes(y, 1)}), {0, 2, 1, 3, 4});
}

Value convolve(Value x, Value weight, Value bias, const Window& w, const Ints& strides, int64_t groups) {
  if (w.axes < 1 || w.axes > 3) unsupported("over ", w.axes, " axes");
  const bool pads_itself = w.axes < 3 && w.is_even();
  if (!pads_itself) x = call("pad", {x}, {{"before", list({0, 0, w.before})}, {"after", list({0, 0, w.after})}});
  if (w.axes == 3) return convolve_volume(x, weight, bias, w, strides, groups);
  return call(w.axes == 1 ? "conv1d" : "conv2d", {x, weight, bias},
              {{"stride", strides},
               {"padding", pads_itself ? w.before : Value()},
               {"dilation", w.dilations},
               {"groups", groups}});
}

Value conv(const Node& n) {
  Window w(n, sizes(n[1], 2));
  w.pad_automatically();
  return convolve(n[0], n[1], n.optional(2), w, w.strides, n.integer("group", 1));
}

/// `x` with `stride` - 1 zeros between neighbours along an axis.
Value spaced(Value x, int64_t axis, int64_t stride) {
  if (stride == 1) return x;
  Ints after = Ints::filled(x.rank() + 1, 0);
  after[axis + 1] = stride - 1;
  const Value cells =
      call("pad", {unsqueeze(x, axis + 1)}, {{"before", Ints::filled(after.size(), 0)}, {"after", after}});
  return slice(reshape(cells, {sizes(x, 0, axis), size(x, axis) * stride, sizes(x, axis + 1)}), axis, 0, 1 - stride);
}

/// A convolution of the spaced input with the flipped filters.
Value conv_transpose(const Node& n) {
  const Value weight = n[1];
  Window w(n, sizes(weight, 2));
  const Value extra = integers(per_axis(n, "output_padding", w.axes, 0));
  const Value whole = (w.input - 1) * integers(w.strides) + w.span + extra;
  if (n.has("output_shape") || w.pads_to_same()) {
    const Value total = n.has("output_shape")
                            ? whole - slice(integers(n.get<Ints>("output_shape")), 0, -w.axes, max_rank)
                            : w.span + extra - integers(w.strides);
    // What the output has beyond the reach of the filters lies at its end.
    w.share(maximum(total, 0));
    w.after = w.after + minimum(total, 0);
  }
  const Value before = w.span - 1 - w.before;
  const Value after = w.span - 1 - w.after + extra;
  w.before = maximum(before, 0);
  w.after = maximum(after, 0);

  const int64_t groups = n.has("group") ? n.positive("group") : 1;
  const Value channels = floor_divide(size(weight, 0), groups);
  const Value swapped =
      call("transpose", {reshape(weight, {groups, channels, sizes(weight, 1)})}, {{"axis0", 1}, {"axis1", 2}});
  const Value filters = call("flip", {reshape(swapped, {size(weight, 1) * groups, channels, w.kernel})},
                             {{"axes", axes_between(2, 2 + w.axes)}});
  Value y = n[0];
  for (int64_t i = 0; i < w.axes; ++i) y = spaced(y, 2 + i, w.strides[i]);
  y = convolve(y, filters, n.optional(2), w, Ints::filled(w.axes, 1), groups);
  for (int64_t i = 0; i < w.axes; ++i) {
    const Value first = entry(w.before - before, i);
    const Value last = entry(w.after - after, i);
    if (!first.is(0) || !last.is(0)) y = slice(y, 2 + i, first, size(y, 2 + i) - last);
  }
  return y;
}

/// The places [positions, taps] that a pool reads along one axis. Those in the padding lie outside the axis.
Value taps_along(const Node& n, const Window& w, int64_t i) {
  const int64_t stride = w.strides[i];
  const Value reach = entry(w.input + w.before, i);
  const Value room = reach + entry(w.after - w.span, i);
  Value last = floor_divide(room, stride);
  if (n.flag("ceil_mode") && w.auto_pad == "NOTSET") {
    // A window that would start in the padding at the end is left out.
    last = floor_divide(room + (stride - 1), stride);
    last = where(last * stride >= reach, last - 1, last);
  }
  return trailing(iota(last + 1) * stride - entry(w.before, i), 1) + iota(entry(w.kernel, i)) * w.dilations[i];
}

/// The sums of the elements at `taps` that lie inside the axis.
Value sum_at(Value x, Value taps, int64_t axis) {
  const Value inside = (taps >= 0) & (taps < size(x, axis));
  const Value terms = where(trailing(inside, x.rank() - 1 - axis), take(x, where(inside, taps, 0), axis), 0);
  return call("sum", {terms}, {{"axes", Ints{axis + 1}}});
}

Window pool_window(const Node& n) {
  Window w(n, integers(per_axis(n, "kernel_shape", std::ssize(n.get<Ints>("kernel_shape")), 1)));
  w.pad_automatically();
  return w;
}

/// Whether our own pools slide that way. Any other is taken one axis at a time.
bool is_plain(const Node& n, const Window& w) {
  return w.axes == 2 && !n.flag("ceil_mode") && w.dilations == Ints{1, 1} && w.is_even() &&
         (w.before * 2 <= w.kernel).is(1);
}

Value plain_pool(const char* op, Value x, const Window& w) {
  return call(op, {x}, {{"kernel", w.kernel}, {"stride", w.strides}, {"padding", w.before}});
}

/// The flat index of each element of `x`. With `column_major`, the axes after the channels count in reverse.
Value flat_indices(Value x, bool column_major) {
  Ints order = axes_between(0, x.rank());
  if (column_major) std::reverse(order.begin() + 2, order.end());
  return permute(reshape(iota(count(x)), {take(sizes(x), integers(order), 0)}), order);
}

ValueList max_pool(const Node& n) {
  const Window w = pool_window(n);
  if (is_plain(n, w) && !n.wants(1)) return {plain_pool("max_pool2d", n[0], w)};
  Value y = n[0];
  Value indices = n.wants(1) ? flat_indices(y, n.flag("storage_order")) : Value();
  // From the last axis to the first, so that of equal elements the first in row-major order wins.
  for (int64_t axis = w.axes + 1; axis >= 2; --axis) {
    // A tap in the padding reads the window's first element again, and so can never win.
    Value taps = taps_along(n, w, axis - 2);
    const Value inside = (taps >= 0) & (taps < size(y, axis));
    taps = where(inside, taps,
                 call("reduce_min", {where(inside, taps, size(y, axis) - 1)}, {{"axes", Ints{1}}, {"keepdims", true}}));
    const Value windows = take(y, taps, axis);
    y = call("reduce_max", {windows}, {{"axes", Ints{axis + 1}}, {"ties", "first"}});
    if (!indices) continue;
    const Value winners = call("argmax", {windows}, {{"axis", axis + 1}, {"keepdims", true}});
    indices = call("take_along_axis", {take(indices, taps, axis), winners}, {{"axis", axis + 1}});
    indices = call("squeeze", {indices}, {{"axes", Ints{axis + 1}}});
  }
  return {y, indices};
}

Value average_pool(const Node& n) {
  const Window w = pool_window(n);
  const bool counts_padding = n.flag("count_include_pad");
  if (is_plain(n, w) && (counts_padding || w.before.is(0))) return plain_pool("avg_pool2d", n[0], w);
  Value y = n[0];
  for (int64_t i = 0; i < w.axes; ++i) {
    const Value taps = taps_along(n, w, i);
    // Under `ceil_mode` a window can reach past the padding. PyTorch and ONNX Runtime do not count that part, and
    // ONNX's reference does. We follow the reference only for dilated windows, which PyTorch does not have.
    const Value end = entry(w.input + w.after + (w.dilations[i] > 1 ? Term(w.span) : Term(0)), i);
    const Value counted = counts_padding ? taps < end : (taps >= 0) & (taps < entry(w.input, i));
    const Value counts = call("sum", {counted}, {{"axes", Ints{1}}, {"dtype", y.dtype()}});
    y = sum_at(y, taps, 2 + i) / trailing(counts, w.axes - 1 - i);
  }
  return y;
}

Value lp_pool(const Node& n) {
  const Window w = pool_window(n);
  const double p = n.opset < 2 ? n.real("p", 2) : static_cast<double>(n.integer("p", 2));
  Value y = binary("pow", call("abs", {n[0]}), p);
  for (int64_t i = 0; i < w.axes; ++i) y = sum_at(y, taps_along(n, w, i), 2 + i);
  return binary("pow", y, 1 / p);
}

Value local_response_norm(const Node& n) {
  const int64_t width = n.positive("size");
  const Value taps = trailing(iota(size(n[0], 1)), 1) + iota(width) - (width - 1) / 2;
  const Value energy = sum_at(call("square", {n[0]}), taps, 1) * (n.real("alpha", 1e-4F) / static_cast<double>(width));
  return n[0] / binary("pow", energy + n.real("bias", 1), n.real("beta", 0.75));
}

}  // namespace

Translations window_translations() {
  return {
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"MaxPool", max_pool},
      {"AveragePool", average_pool, widens},
      {"LpPool", lp_pool, widens},
      {"LRN", local_response_norm, widens},
  };
}

}  // namespace subgrad::detail::onnx
