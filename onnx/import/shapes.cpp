// Ops that rearrange, cut, join and pad.

#include <subgrad/onnx/import/node.hpp>

#include <algorithm>

namespace subgrad::detail::onnx {
namespace {

Value repeated(const Term& count, int64_t value) {
  return call("full", {}, {{"shape", list({count})}, {"value", value}, {"dtype", DType::int64}});
}

/// A vector with `values` at `axes`, and 0 for each other axis.
Value spread(const Term& rank, Value axes, Value values) {
  return call("scatter_add", {repeated(rank, 0), list({axes}), list({values})}, {{"axis", 0}});
}

Value rank_of(Value x) { return size(sizes(x), 0); }

/// The length of a list with an entry for each of some axes.
int64_t length_of(Value x) {
  const int64_t length = x.known_size(0, "a number of axes");
  if (length > max_rank) fail<ShapeError>("a list of ", length, " axes is above the limit of ", max_rank);
  return length;
}

Value reshape_node(const Node& n) {
  const Value shape = n.required("shape", 5, 1);
  const bool no_zero = shape.is_known() && std::ranges::count(shape.known("a shape"), 0) == 0;
  if (no_zero || n.flag("allowzero")) return reshape(n[0], {shape});
  // A 0 stands for the size that the input has there.
  const Value length = size(shape, 0);
  const Value given = slice(list({sizes(n[0]), repeated(length, 0)}), 0, 0, length);
  if (!length.is_known()) return reshape(n[0], {where(equal(shape, 0), given, shape)});
  // Entry by entry, so that the sizes that are known stay so.
  std::vector<Term> resolved;
  for (int64_t i = 0; i < length_of(shape); ++i) {
    const Value wanted = entry(shape, i);
    resolved.emplace_back(wanted.is(0)        ? entry(given, i)
                          : wanted.is_known() ? wanted
                                              : where(equal(wanted, 0), entry(given, i), wanted));
  }
  return reshape(n[0], resolved);
}

Value flatten(const Node& n) {
  const int64_t axis = n.integer("axis", 1);
  if (n[0].fact().shape && (axis < -n[0].rank() || axis > n[0].rank())) {
    fail<AxisError>("axis ", axis, " is out of range for rank ", n[0].rank());
  }
  const Value columns = count(n[0], axis);
  return reshape(n[0], {columns.is_known() && !columns.is(0) ? Term(-1) : Term(count(n[0], 0, axis)), columns});
}

Value unsqueeze_node(const Node& n) {
  const Value axes = list({n.required("axes", 13, 1)});
  if (!axes.is_known()) {
    const Value is_new = spread(rank_of(n[0]) + size(axes, 0), axes, call("ones_like", {axes}));
    const Value source = call("cumsum", {1 - is_new}, {{"axis", 0}, {"exclusive", true}});
    return reshape(n[0], {where(is_new > 0, 1, take(list({sizes(n[0]), 1}), source, 0))});
  }
  Ints places = axes.known("axes");
  if (places.size() > 1) places = checked_axes(places, Shape::filled(n[0].rank() + length_of(axes), 1)).list();
  Value y = n[0];
  for (const int64_t axis : places) y = unsqueeze(y, axis);
  return y;
}

Value transpose(const Node& n) {
  Ints axes = n.has("perm") ? n.get<Ints>("perm") : axes_between(0, n[0].rank());
  if (!n.has("perm")) std::ranges::reverse(axes);
  return permute(n[0], axes);
}

/// The input and the shape broadcast both ways.
Value expand(const Node& n) {
  const Value length = size(n[1], 0);
  const Value rank = maximum(rank_of(n[0]), length);
  const Value wanted = list({repeated(rank - length, 1), n[1]});
  const Value given = list({repeated(rank - rank_of(n[0]), 1), sizes(n[0])});
  return call("broadcast_to", {n[0]}, {{"shape", where(equal(wanted, 1), given, wanted)}});
}

Value slice_node(const Node& n) {
  const Value starts = n.required("starts", 10, 1);
  const Value ends = n.required("ends", 10, 2);
  const Value axes = n.moved("axes", 10, 3);
  Value y = n[0];
  for (int64_t i = 0; i < length_of(starts); ++i) {
    const Term axis = axes ? Term(entry(axes, i)) : Term(i);
    const Value step = n.optional(4) ? entry(n[4], i) : Value();
    Value start = cast(entry(starts, i), DType::int64);
    // Going backwards from before the first element, ONNX takes that element and Python takes none.
    if (step && !(step > 0).is(1) && !(start >= -1).is(1)) start = maximum(start, size(y, axis) * -1);
    y = call("slice", {y}, {{"axis", axis}, {"start", start}, {"stop", entry(ends, i)}, {"step", step}});
  }
  return y;
}

ValueList split(const Node& n) {
  const int64_t axis = n.integer("axis", 0);
  const auto pieces = std::ssize(n.def.outputs);
  Value lengths = n.optional(1) ? n[1] : n.moved("split", 13, 1);
  if (!lengths) {
    const Value whole = size(n[0], axis);
    const Value piece = floor_divide(whole + (n.opset >= 18 ? pieces - 1 : 0), pieces);
    // From opset 18 on the last pieces may be shorter. Before, `split` refuses lengths that do not add up.
    lengths = maximum(minimum(whole - iota(pieces) * piece, piece), 0);
  }
  return call(pieces, "split", {n[0]}, {{"sizes", lengths}, {"axis", axis}});
}

/// Takes away from `x` the widths that are negative.
Value cropped(Value x, Value before, Value after) {
  if ((minimum(before, after) >= 0).is(1)) return x;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Value first = minimum(entry(before, axis), 0) * -1;
    const Value last = minimum(entry(after, axis), 0);
    if (!first.is(0) || !last.is(0)) x = slice(x, axis, first, maximum(size(x, axis) + last, 0));
  }
  return x;
}

Value padded(Value x, Value before, Value after, const std::string& mode, const Term& fill) {
  if (mode == "constant") {
    // The crop at one end may reach into the padding at the other.
    return cropped(call("pad", {x}, {{"before", maximum(before, 0)}, {"after", maximum(after, 0)}, {"value", fill}}),
                   before, after);
  }
  const char* const ours = mode == "edge" ? "replicate" : mode == "wrap" ? "circular" : "reflect";
  return call("pad_with", {cropped(x, before, after)},
              {{"before", maximum(before, 0)}, {"after", maximum(after, 0)}, {"mode", std::string(ours)}});
}

Value pad(const Node& n) {
  const Value pads = n.required(n.opset < 2 ? "paddings" : "pads", 11, 1);
  const Value half = floor_divide(size(pads, 0), 2);
  const auto for_all_axes = [&](Value widths) { return n.optional(3) ? spread(rank_of(n[0]), n[3], widths) : widths; };
  return padded(n[0], for_all_axes(slice(pads, 0, 0, half)), for_all_axes(slice(pads, 0, half, INT64_MAX)),
                n.choice("mode", "constant reflect edge wrap"), n.optional(2) ? Term(n[2]) : Term(n.real("value", 0)));
}

Value center_crop_pad(const Node& n) {
  const Value axes = integers(n.has("axes") ? n.get<Ints>("axes") : axes_between(0, n[0].rank()));
  const Value growth = spread(n[0].rank(), axes, list({n[1]}) - take(sizes(n[0]), axes, 0));
  const Value before = call("sign", {growth}) * floor_divide(call("abs", {growth}), 2);
  return padded(n[0], before, growth - before, "constant", 0);
}

Value depth_to_space(const Node& n) {
  const Value x = n[0];
  const int64_t block = n.positive("blocksize");
  if (n.choice("mode", "DCR CRD") == "CRD") return call("pixel_shuffle", {x}, {{"factor", block}});
  const Value channels = floor_divide(size(x, 1), block * block);
  const Value y = permute(reshape(x, {size(x, 0), block, block, channels, sizes(x, 2)}), {0, 3, 4, 1, 5, 2});
  return reshape(y, {size(x, 0), channels, sizes(x, 2) * block});
}

Value space_to_depth(const Node& n) {
  const Value x = n[0];
  const int64_t block = n.positive("blocksize");
  const Value rows = floor_divide(size(x, 2), block);
  const Value columns = floor_divide(size(x, 3), block);
  const Ints order = n.choice("mode", "DCR CRD") == "DCR" ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4};
  const Value y = permute(reshape(x, {sizes(x, 0, 2), rows, block, columns, block}), order);
  return reshape(y, {size(x, 0), size(x, 1) * (block * block), rows, columns});
}

}  // namespace

Translations shape_translations() {
  return {
      {"Identity", [](const Node& n) { return n[0]; }},
      {"Shape",
       [](const Node& n) { return sizes(n[0], n.integer("start", 0), n.integer("end", max_rank)); },
       {.first_setting = 0}},
      {"Size", [](const Node& n) { return count(n[0]); }, {.first_setting = 0}},
      {"Reshape", reshape_node},
      {"Flatten", flatten},
      {"Squeeze",
       [](const Node& n) {
         return call("squeeze", {n[0]}, {{"axes", n.moved("axes", 13, 1)}});
       }},
      {"Unsqueeze", unsqueeze_node},
      {"Transpose", transpose},
      {"Expand", expand},
      {"Tile",
       [](const Node& n) {
         if (n.opset < 6) unsupported("before opset 6");
         return call("tile", {n[0]}, {{"repeats", n[1]}});
       }},
      {"Slice", slice_node},
      {"Split", split},
      {"Concat",
       [](const Node& n) { return concat(n.all(), n.opset < 4 ? n.integer("axis", 1) : n.get<int64_t>("axis")); }},
      {"Pad", pad, {.first_setting = 1}},
      {"CenterCropPad", center_crop_pad},
      {"Trilu",
       [](const Node& n) {
         return call(n.flag("upper", true) ? "triu" : "tril", {n[0]}, {{"diagonal", n.optional(1)}});
       }},
      {"DepthToSpace", depth_to_space},
      {"SpaceToDepth", space_to_depth},
  };
}

}  // namespace subgrad::detail::onnx
