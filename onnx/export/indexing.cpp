// Scatters, segments, and ops that select or rearrange elements.

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/onnx/export/symbol.hpp>
#include <subgrad/ops/reduce/reduction.hpp>

namespace subgrad::detail::onnx {
namespace {

/// `added` is as for `checked_axis`.
int64_t axis_of(const Call& c, int64_t added = 0) {
  const Shape any = Shape::filled(c.fact().rank(), any_size);
  return static_cast<int64_t>(checked_axis(c.attrs.integer("axis"), any, added));
}

Symbol indices(const Call& c, size_t input) { return cast(c.raw(input), DType::int64); }
Symbol expand(const Symbol& x, const Symbol& shape) { return node("Expand", {x, shape}); }
Symbol full_like(const Symbol& x, const Symbol& value) { return expand(value, sizes(x)); }
Symbol wrapped_index(const Symbol& index, const Symbol& length) { return where(index < 0, index + length, index); }
Symbol flat(const Symbol& x) { return reshape(x, trailing(node("Size", {x}), 1)); }

/// The shape of `x` with `middle` in place of the sizes from `first` to short of `last`.
Symbol sizes_with(const Symbol& x, int64_t first, int64_t last, const Symbol& middle) {
  return concat({sizes(x, 0, first), middle, sizes(x, last)});
}

Symbol merged(const Symbol& x, int64_t first, int64_t last) {
  return reshape(x, sizes_with(x, first, last, node("ReduceProd", {concat({x.ints({1}), sizes(x, first, last)})})));
}

/// Values, and the place along an axis for each of them.
struct Updates {
  Symbol index;
  Symbol source;
  int64_t axis;

  Symbol into(const Symbol& x, const char* reduction) const {
    return node("ScatterElements", {x, index, source}, {{"axis", axis}, {"reduction", reduction}});
  }
  /// For each place of `x`, the sum of the `values` that go there.
  Symbol totals(const Symbol& x, const Symbol& values) const {
    return Updates{index, values, axis}.into(full_like(x, values.like(0)), "add");
  }
};

/// For whole slices, each with one index of a vector.
Updates slices_at(const Symbol& vector, const Symbol& source, int64_t axis, int64_t rank) {
  return {expand(trailing(vector, rank - 1 - axis), sizes(source)), source, axis};
}

/// Opset 17 cannot scatter an extreme. So the values are sorted, and then sorted by their places, after which the first
/// for each place is its extreme.
Symbol extremes(const Symbol& x, const Updates& updates, bool largest) {
  const int64_t axis = updates.axis;
  const auto sorted = [&](const Symbol& keys, bool descending) {
    return x.emitter->add("TopK", {keys, trailing(size(keys, axis), 1)},
                          {{"axis", axis}, {"largest", descending ? 1 : 0}}, {keys.dtype, DType::int64});
  };
  const auto in_order = [&](const Symbol& values, const Symbols& by) {
    return node("GatherElements", {values, by[1]}, {{"axis", axis}});
  };
  const Symbols by_value = sorted(updates.source, largest);
  const Symbols by_place = sorted(in_order(wrapped_index(updates.index, size(x, axis)), by_value), false);
  const Symbol& places = by_place[0];
  const Symbol border = expand(places.like(-1), sizes_with(places, axis, axis + 1, x.ints({1})));
  const Symbol before = node("Slice", {concat({border, places}, axis), x.ints({0}), x.ints({-1}), x.ints({axis})});
  const Symbol firsts = where(equal(places, before), x.like(0), in_order(by_value[0], by_place));
  Symbol best = Updates{places, firsts, axis}.totals(x, firsts);
  if (!is_floating(x.dtype)) return best;
  // ONNX leaves open where a NaN sorts to.
  return best + updates.totals(x, where(node("IsNaN", {updates.source}), updates.source, x.like(0)));
}

Symbol reduced_into(const Symbol& x, const Updates& updates, std::string_view reduction, bool include_self) {
  if (reduction == "sum" && include_self) return updates.into(x, "add");
  const Symbol count = updates.totals(x, full_like(updates.index, updates.index.like(1)));
  if (reduction == "min" || reduction == "max") {
    const Symbol best = extremes(x, updates, reduction == "max");
    return where(count > 0, include_self ? node(reduction == "max" ? "Max" : "Min", {x, best}) : best, x);
  }
  const bool multiplies = reduction == "prod";
  const Symbol start = include_self ? x : where(count > 0, x.like(multiplies ? 1 : 0), x);
  Symbol total = updates.into(start, multiplies ? "mul" : "add");
  if (reduction != "mean") return total;
  return total / cast(include_self ? count + 1 : node("Max", {count, count.like(1)}), x.dtype);
}

Symbol scatter(const Call& c) {
  const Symbol index = indices(c, 1);
  const Symbol source = c.fact(2).rank() == 0
                            ? full_like(index, c[2])
                            : node("Slice", {c[2], index.ints(Ints::filled(c.fact().rank(), 0)), sizes(index)});
  const Updates updates{index, source, axis_of(c)};
  if (!c.is("scatter_reduce")) return updates.into(c[0], c.is("scatter") ? "none" : "add");
  return reduced_into(c[0], updates, c.attrs.word("reduction"), c.attrs.flag("include_self"));
}

Symbol index_add(const Call& c) {
  return slices_at(indices(c, 1), c[2], axis_of(c), c.fact().rank()).into(c[0], "add");
}

Symbol segments(const Call& c) {
  const Symbol x = c[0];
  const std::string reduction = c.step.op.substr(c.step.op.find('_') + 1);
  const kernels::Fold fold = reduction == "min"   ? kernels::Fold::min
                             : reduction == "max" ? kernels::Fold::max
                                                  : kernels::Fold::sum;
  const Symbol start = expand(x.like(identity_of(fold, c.fact().dtype)), sizes_with(x, 0, 1, c.list("count")));
  return reduced_into(start, slices_at(indices(c, 1), x, 0, c.fact().rank()), reduction, reduction == "sum");
}

/// The tuples in the inputs from `first` on, as indices into the one axis that merges theirs.
Symbol tuple_places(const Call& c, size_t first) {
  Symbol places = indices(c, first);
  for (size_t i = first + 1; i < c.step.inputs.size(); ++i) {
    const Symbol length = size(c.raw(0), axis_of(c) + static_cast<int64_t>(i - first));
    places = places * length + wrapped_index(indices(c, i), length);
  }
  return places;
}

Symbol take_at(const Call& c) {
  const int64_t axis = axis_of(c);
  return node("Gather", {merged(c[0], axis, axis + std::ssize(c.step.inputs) - 1), tuple_places(c, 1)},
              {{"axis", axis}});
}

Symbol index_put(const Call& c) {
  const int64_t axis = axis_of(c);
  const int64_t count = std::ssize(c.step.inputs) - 2;
  const Symbol x = merged(c[0], axis, axis + count);
  const Symbol places = tuple_places(c, 2);
  const Symbol values = expand(c[1], sizes_with(x, axis, axis + 1, sizes(places)));
  const Symbol vector = flat(places);
  const Updates updates = slices_at(vector, reshape(values, sizes_with(x, axis, axis + 1, sizes(vector))), axis,
                                    c.fact().rank() - count + 1);
  return reshape(updates.into(x, c.attrs.flag("accumulate") ? "add" : "none"), sizes(c.raw(0)));
}

Symbol slice_scatter(const Call& c) {
  const Symbol x = c[0];
  const int64_t axis = axis_of(c);
  const Symbol places = sliced(c, iota(size(x, axis)), x.ints({0}));
  return slices_at(places, expand(c[1], sizes_with(x, axis, axis + 1, sizes(places))), axis, c.fact().rank())
      .into(x, "none");
}

Symbol nonzero(const Call& c) {
  const Symbol flags = cast(c.raw(0), DType::boolean);
  // Runtimes differ on the shape of the result for a scalar.
  const Symbol places = node("Transpose", c.emitter.add("NonZero", {unsqueeze(flags, {0})}, {}, {DType::int64}));
  return node("Slice", {places, places.ints({1}), places.ints({INT64_MAX}), places.ints({1})});
}

Symbol masked_select(const Call& c) {
  const Symbol x = expand(c[0], sizes(c.raw(1)));
  return node("Compress", {flat(x), flat(full_like(x, c.raw(1)))}, {{"axis", 0}});
}

Symbol compress(const Call& c) {
  const int64_t count = c.fact(1).rank();
  const int64_t axis = axis_of(c, count == 0 ? 1 : 0);
  return node("Compress", {merged(c[0], axis, axis + count), flat(c.raw(1))}, {{"axis", axis}});
}

Symbols unique(const Call& c) {
  const Symbol x = is_floating(c.work) ? c[0] : cast(c.raw(0), DType::int64);
  const bool is_flat = !c.attrs.has("axis");
  Attributes attrs = {{"sorted", c.attrs.flag("sorted") ? 1 : 0}};
  if (!is_flat) attrs["axis"] = axis_of(c);
  const Symbols found =
      c.emitter.add("Unique", {is_flat ? flat(x) : x}, attrs, {x.dtype, DType::int64, DType::int64, DType::int64});
  return {found[0], is_flat ? reshape(found[2], sizes(x)) : found[2], found[3], found[1]};
}

Symbol bincount(const Call& c) {
  const Symbol numbers = indices(c, 0);
  const Symbol weights = c.has_input(1) ? c[1] : full_like(numbers, numbers.like(1));
  const Symbol length = node("ReduceMax", {concat({numbers + 1, c.list("min_length")})});
  return Updates{numbers, weights, 0}.into(expand(weights.like(0), length), "add");
}

Symbol flatten(const Call& c) {
  if (c.fact().rank() == 0) return flat(c[0]);
  const auto axis = [&](const char* attr) {
    return static_cast<int64_t>(checked_axis(c.attrs.integer(attr), *c.fact().shape));
  };
  return merged(c[0], axis("first"), axis("last") + 1);
}

/// A lookup along the attribute `axis`, or in the flat input without it. `places` makes the indices for a length.
Symbol looked_up(const Call& c, FunctionRef<Symbol(const Symbol&)> places) {
  const int64_t axis = c.attrs.optional_integer("axis").value_or(0);
  const Symbol x = c.attrs.has("axis") ? c[0] : flat(c[0]);
  return node("Gather", {x, places(size(x, axis))}, {{"axis", axis}});
}

Symbol roll(const Call& c) {
  const Symbol y = looked_up(c, [&](const Symbol& length) {
    return iota(length) - node("Mod", {c.scalar("shift", DType::int64), node("Max", {length, length.like(1)})});
  });
  return c.attrs.has("axis") ? y : reshape(y, sizes(c.raw(0)));
}

Symbol repeat_interleave(const Call& c) {
  return looked_up(c, [&](const Symbol& length) {
    if (const Symbol count = c.scalar("count", DType::int64)) return iota(length * count) / count;
    // The slice for each place is the number of slices that end at or before it.
    const Symbol counts = expand(indices(c, 1), trailing(length, 1));
    const Updates ends{node("CumSum", {counts, counts.like(0)}), full_like(counts, counts.like(1)), 0};
    const Symbol total = node("ReduceSum", {concat({counts, counts.ints({1})})});
    const Symbol slices = node("CumSum", {ends.into(expand(counts.like(0), total), "add"), counts.like(0)});
    return node("Slice", {slices, counts.ints({0}), counts.ints({-1})});
  });
}

Symbols meshgrid(const Call& c) {
  const int64_t rank = std::ssize(c.step.inputs);
  const auto axis_for = [&](int64_t i) { return c.attrs.flag("xy") && rank > 1 && i < 2 ? 1 - i : i; };
  Symbols lengths(rank);
  for (int64_t i = 0; i < rank; ++i) lengths[axis_for(i)] = trailing(node("Size", {c.raw(i)}), 1);
  const Symbol shape = concat(lengths);
  Symbols grids;
  for (int64_t i = 0; i < std::min<int64_t>(rank, std::ssize(c.step.outputs)); ++i)
    grids.push_back(expand(trailing(c.raw(i), rank - 1 - axis_for(i)), shape));
  return grids;
}

}  // namespace

Exports index_exports() {
  using enum Work;
  return {
      {"scatter", result, scatter},
      {"scatter_add scatter_reduce", wide, scatter},
      {"index_add", wide, index_add},
      {"segment_sum segment_mean segment_min segment_max", wide, segments, "count"},
      {"take_at", result, take_at},
      {"index_put", wide, index_put},
      {"slice_scatter", result, slice_scatter, "start stop step"},
      {"nonzero", result, nonzero},
      {"masked_select", direct, masked_select},
      {"compress", direct, compress},
      {"unique", wide, unique},
      {"bincount", wide, bincount, "min_length"},
      {"flatten", result, flatten},
      {"roll", result, roll, "shift"},
      {"repeat_interleave", result, repeat_interleave, "count"},
      {"meshgrid", result, meshgrid},
  };
}

}  // namespace subgrad::detail::onnx
