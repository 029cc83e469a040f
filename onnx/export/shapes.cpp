// Views, joins and indexing.

#include <subgrad/onnx/export/symbol.hpp>

#include <algorithm>
#include <numeric>

namespace subgrad::detail::onnx {
namespace {

Ints all_axes_of(const Call& c) {
  Ints axes = Ints::filled(c.fact().rank(), 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

int64_t from_front(const Call& c, int64_t axis) { return all_axes_of(c)[checked_axis(axis, *c.fact().shape)]; }

Symbol permute(const Call& c) {
  Ints order = all_axes_of(c);
  if (c.is("transpose")) {
    std::swap(order[from_front(c, c.attrs.integer("axis0"))], order[from_front(c, c.attrs.integer("axis1"))]);
  } else {
    order = c.attrs.integers("axes");
    for (int64_t& axis : order) axis = from_front(c, axis);
  }
  return order.empty() ? c[0] : node("Transpose", {c[0]}, {{"perm", order}});
}

Symbol squeeze(const Call& c) {
  // Runtimes differ on what an empty list means.
  return c.attrs.has("axes") && c.attrs.integers("axes").empty() ? c[0] : node("Squeeze", {c[0], c.list("axes")});
}

Symbol slice(const Call& c) { return sliced(c, c[0], c.list("axis")); }

Symbol flip(const Call& c) {
  const Symbol x = c[0];
  const Ints axes = c.attrs.has("axes") ? c.attrs.integers("axes") : all_axes_of(c);
  const auto each = [&](int64_t value) { return x.ints(Ints::filled(axes.size(), value)); };
  return axes.empty() ? x : node("Slice", {x, each(-1), each(INT64_MIN), x.ints(axes), each(-1)});
}

Symbol join(const Call& c) {
  const int64_t axis = c.attrs.integer("axis");
  Symbols parts;
  for (size_t i = 0; i < c.step.inputs.size(); ++i) parts.push_back(c.is("stack") ? unsqueeze(c[i], {axis}) : c[i]);
  return concat(parts, axis);
}

/// The number of entries in a list, plain or linked.
int64_t length_of(const Call& c, const char* attr) {
  const std::string* link = link_of(c.step, attr);
  if (link == nullptr) return std::ssize(c.attrs.integers(attr));
  const Fact& list = c.facts.at(*link);
  if (list.rank() > 0 && list.size(0) == any_size) unsupported("with \"", attr, "\" of free length");
  return list.rank() > 0 ? list.size(0) : 1;
}

Symbols split(const Call& c) {
  return c.emitter.add("Split", {c[0], c.list("sizes")}, {{"axis", c.attrs.integer("axis")}},
                       std::vector(length_of(c, "sizes"), c.work));
}

/// In ONNX the repeats are as many as the axes.
Symbol tile(const Call& c) {
  const Symbol x = c[0];
  const int64_t spare = length_of(c, "repeats") - c.fact().rank();
  const Symbol ones = x.ints(Ints::filled(std::abs(spare), 1));
  return node("Tile", {spare > 0 ? reshape(x, concat({ones, sizes(x)})) : x,
                       spare < 0 ? concat({ones, c.list("repeats")}) : c.list("repeats")});
}

Symbol take(const Call& c) {
  const Symbol x = c[0];
  return node("Gather", {c.attrs.has("axis") ? x : reshape(x, x.ints({-1})), cast(c.raw(1), DType::int64)},
              {{"axis", c.attrs.optional_integer("axis").value_or(0)}});
}

/// In ONNX neither side broadcasts.
Symbol take_along_axis(const Call& c) {
  const Symbol x = c[0];
  const Symbol indices = cast(c.raw(1), DType::int64);
  const int64_t axis = from_front(c, c.attrs.integer("axis"));
  const auto expanded = [&](const Symbol& a, const Symbol& b) {
    return node("Expand", {a, concat({sizes(b, 0, axis), b.ints({1}), sizes(b, axis + 1)})});
  };
  return node("GatherElements", {expanded(x, indices), expanded(indices, x)}, {{"axis", axis}});
}

/// In ONNX the indices cannot be a scalar.
Symbol one_hot(const Call& c) {
  const Symbol indices = unsqueeze(c[0], {0});
  return node("Squeeze",
              {node("OneHot", {indices, c.scalar("classes", c.work), indices.ints({0, 1})}), indices.ints({0})});
}

}  // namespace

Symbol sliced(const Call& c, const Symbol& x, const Symbol& axis) {
  const Symbol step = c.list("step");
  const auto bound = [&](const char* attr, int64_t forwards, int64_t backwards) {
    if (Symbol given = c.list(attr)) return given;
    if (c.attrs.has("step")) return x.ints({c.attrs.integer("step") > 0 ? forwards : backwards});
    return where(step > 0, x.ints({forwards}), x.ints({backwards}));
  };
  const Symbol start = bound("start", 0, -1);
  Symbol stop = bound("stop", INT64_MAX, INT64_MIN);
  if (c.attrs.optional_integer("step").value_or(-1) < 0) {
    // Going backwards from before the first element, Python takes none and ONNX takes that element.
    stop = where(node("And", {step < 0, start < -node("Gather", {sizes(x), axis})}), x.ints({0}), stop);
  }
  return node("Slice", {x, start, stop, axis, step});
}

Exports shape_exports() {
  using enum Work;
  return {
      {"cast detach contiguous channels_last clone", result, [](const Call& c) { return c[0]; }},
      {"shape", result, [](const Call& c) { return sizes(c.raw(0)); }},
      {"reshape", result, [](const Call& c) { return reshape(c[0], c.list("shape")); }, "shape"},
      {"permute transpose", result, permute},
      {"squeeze", result, squeeze, "axes"},
      {"unsqueeze", result,
       [](const Call& c) {
         return node("Unsqueeze", {c[0], c.list("axis")});
       },
       "axis"},
      {"broadcast_to", result,
       [](const Call& c) {
         return node("Expand", {c[0], c.list("shape")});
       },
       "shape"},
      {"slice", result, slice, "axis start stop step"},
      {"flip", result, flip},
      {"concat stack", result, join},
      {"split", result, split, "sizes"},
      {"tile", result, tile, "repeats"},
      {"pad", result,
       [](const Call& c) {
         return node("Pad", {c[0], concat({c.list("before"), c.list("after")}), c.scalar("value", c.work)});
       },
       "before after value"},
      {"tril triu", direct,
       [](const Call& c) {
         return node("Trilu", {c[0], c.scalar("diagonal", DType::int64)}, {{"upper", c.is("triu") ? 1 : 0}});
       },
       "diagonal"},
      {"take", result, take},
      {"take_along_axis", result, take_along_axis},
      {"one_hot", result, one_hot, "classes"},
  };
}

}  // namespace subgrad::detail::onnx
