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
  /// It slides over the first input, unless the sizes of an `image` are given.
  Window(const Node& n, Value kernel, Value image = {})
      : axes(kernel.known_size(0, "a rank")),
        strides(per_axis(n, "strides", axes, 1)),
        dilations(per_axis(n, "dilations", axes, 1)),
        auto_pad(n.choice("auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER")),
        kernel(kernel),
        span((kernel - 1) * integers(dilations) + 1),
        input(image ? image : sizes(n[0], 2, 2 + axes)) {
    if (!image && n[0].fact().shape && n[0].rank() != axes + 2)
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

/// `stem` with the number of axes, as in conv2d.
std::string op_for(const char* stem, const Window& w) {
  if (w.axes < 1 || w.axes > 3) unsupported("over ", w.axes, " axes");
  return text(stem, w.axes, "d");
}

Value zero_padded(Value x, Value before, Value after) {
  return call("pad", {x}, {{"before", list({0, 0, before})}, {"after", list({0, 0, after})}});
}

Value conv(const Node& n) {
  Window w(n, sizes(n[1], 2));
  w.pad_automatically();
  const std::string op = op_for("conv", w);
  return call(op.c_str(), {w.is_even() ? n[0] : zero_padded(n[0], w.before, w.after), n[1], n.optional(2)},
              {{"stride", w.strides},
               {"padding", w.is_even() ? w.before : Value()},
               {"dilation", w.dilations},
               {"groups", n.integer("group", 1)}});
}

Value conv_transpose(const Node& n) {
  Window w(n, sizes(n[1], 2));
  const std::string op = op_for("conv_transpose", w);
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
  const bool is_direct = w.is_even() && (extra < integers(w.strides)).is(1);
  Value y = call(op.c_str(), {n[0], n[1], is_direct ? n.optional(2) : Value()},
                 {{"stride", w.strides},
                  {"padding", is_direct ? w.before : Value()},
                  {"output_padding", is_direct ? extra : Value()},
                  {"dilation", w.dilations},
                  {"groups", n.has("group") ? n.positive("group") : 1}});
  if (is_direct) return y;
  const Value added = maximum(extra - w.after, 0);
  if (!added.is(0)) y = zero_padded(y, integers(Ints::filled(w.axes, 0)), added);
  for (int64_t i = 0; i < w.axes; ++i) y = slice(y, 2 + i, entry(w.before, i), entry(whole - w.after, i));
  return n.optional(2) ? y + trailing(n[2], w.axes) : y;
}

/// Adds each column [channels * taps] to the block of the image that it stands for.
Value col2im(const Node& n) {
  const Window w(n, n[2], n[1]);
  // The places [taps, positions] in the padded image, of which each axis adds a part to both.
  Value places = reshape(constant(0, DType::int64), {1, 1});
  const Value whole = w.before + w.input + w.after;
  for (int64_t i = 0; i < w.axes; ++i) {
    const Value positions = floor_divide(entry(whole - w.span, i), w.strides[i]) + 1;
    const Value own = trailing(iota(entry(w.kernel, i)) * w.dilations[i], 1) + iota(positions) * w.strides[i];
    const Value pairs = unsqueeze(trailing(places, 1), 1) * entry(whole, i) + unsqueeze(own, 1);
    places = reshape(pairs, {size(places, 0) * size(own, 0), size(places, 1) * positions});
  }
  const Value planes = list({size(n[0], 0), floor_divide(size(n[0], 1), size(places, 0))});
  const Value columns = reshape(n[0], {planes, count(places)});
  const Value blank = call("zeros", {}, {{"shape", list({planes, call("prod", {whole})})}, {"dtype", n[0].dtype()}});
  const Value targets = call("broadcast_to", {reshape(places, {count(places)})}, {{"shape", sizes(columns)}});
  Value y = reshape(call("scatter_add", {blank, targets, columns}, {{"axis", 2}}), {planes, whole});
  for (int64_t i = 0; i < w.axes; ++i) y = slice(y, 2 + i, entry(w.before, i), entry(w.before + w.input, i));
  return y;
}

bool rounds_up(const Node& n, const Window& w) { return n.flag("ceil_mode") && w.auto_pad == "NOTSET"; }

/// The places [positions, taps] that a pool reads along one axis. Those in the padding lie outside the axis.
Value taps_along(const Node& n, const Window& w, int64_t i) {
  const int64_t stride = w.strides[i];
  const Value reach = entry(w.input + w.before, i);
  const Value room = reach + entry(w.after - w.span, i);
  Value last = floor_divide(room, stride);
  if (rounds_up(n, w)) {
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

/// Whether our own pools take that padding. Any other window is taken one axis at a time.
bool has_plain_padding(const Window& w) {
  return w.axes >= 1 && w.axes <= 3 && w.is_even() && (w.before * 2 <= w.kernel).is(1);
}

bool is_dense(const Window& w) { return w.dilations == Ints::filled(w.axes, 1); }

/// The flat index of each element of `x`. With `column_major`, the axes after the channels count in reverse.
Value flat_indices(Value x, bool column_major) {
  Ints order = axes_between(0, x.rank());
  if (column_major) std::reverse(order.begin() + 2, order.end());
  return permute(reshape(iota(count(x)), {take(sizes(x), integers(order), 0)}), order);
}

ValueList max_pool(const Node& n) {
  const Window w = pool_window(n);
  if (has_plain_padding(w) && !n.wants(1)) {
    if (w.axes == 2 && is_dense(w) && !rounds_up(n, w))
      return {call("max_pool2d", {n[0]}, {{"kernel", w.kernel}, {"stride", w.strides}, {"padding", w.before}})};
    return {call("max_pool", {n[0]},
                 {{"kernel", w.kernel},
                  {"stride", w.strides},
                  {"padding", w.before},
                  {"dilation", w.dilations},
                  {"ceil_mode", rounds_up(n, w)}})};
  }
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
  if (has_plain_padding(w) && is_dense(w)) {
    if (w.axes == 2 && !rounds_up(n, w) && (counts_padding || w.before.is(0)))
      return call("avg_pool2d", {n[0]}, {{"kernel", w.kernel}, {"stride", w.strides}, {"padding", w.before}});
    return call("avg_pool", {n[0]},
                {{"kernel", w.kernel},
                 {"stride", w.strides},
                 {"padding", w.before},
                 {"ceil_mode", rounds_up(n, w)},
                 {"count_include_pad", counts_padding}});
  }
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
      {"Col2Im", col2im, {.widens = true, .first_setting = 1}},
      {"MaxPool", max_pool},
      {"AveragePool", average_pool, widens},
      {"LpPool", lp_pool, widens},
      {"LRN", local_response_norm, widens},
  };
}

}  // namespace subgrad::detail::onnx
