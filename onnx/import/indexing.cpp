// Gathers, scatters, and ops that select by value.

#include <subgrad/onnx/import/node.hpp>

namespace subgrad::detail::onnx {
namespace {

/// In ONNX the indices do not broadcast, and may cover only a corner of the other axes.
Value gather_elements(Value x, Value indices, int64_t axis) {
  for (int64_t other = 0; other < x.rank(); ++other) {
    const Value used = size(indices, other);
    if (other != x.axis(axis) && !equal(used, size(x, other)).is(1)) x = slice(x, other, 0, used);
  }
  return call("take_along_axis", {x, indices}, {{"axis", axis}});
}

/// Tuples of indices as row numbers, and `x` as those rows.
struct Rows {
  Value x;
  Value numbers;
};

Rows rows_of(Value x, Value tuples, int64_t batch_axes) {
  const int64_t width = tuples.known_size(-1, "a length of index tuples");
  if (batch_axes < 0 || batch_axes >= tuples.rank() || width > x.rank() - batch_axes) {
    fail<ShapeError>("tuples of ", width, " indices after ", batch_axes, " batch axes do not fit rank ", x.rank());
  }
  Value numbers =
      trailing(reshape(iota(count(x, 0, batch_axes)), {sizes(x, 0, batch_axes)}), tuples.rank() - 1 - batch_axes);
  if (width == 0) numbers = call("broadcast_to", {numbers}, {{"shape", sizes(tuples, 0, -1)}});
  for (int64_t i = 0; i < width; ++i) {
    const Value length = size(x, batch_axes + i);
    // Through `take`, a negative index counts from the end, and one out of range is refused.
    numbers = numbers * length + take(iota(length), take(tuples, constant(i, DType::int64), -1), 0);
  }
  return {reshape(x, {count(x, 0, batch_axes + width), sizes(x, batch_axes + width)}), numbers};
}

/// The rows of `x` with `updates` added to them, or put in their place. Of several for one row, the last stays.
Value scatter_rows(const Node& n, const Rows& rows, Value updates) {
  const Value targets = reshape(rows.numbers, {count(rows.numbers)});
  updates = reshape(updates, {size(targets, 0), sizes(rows.x, 1)});
  if (n.choice("reduction", "none add") == "add") {
    const Value index = call("broadcast_to", {trailing(targets, rows.x.rank() - 1)}, {{"shape", sizes(updates)}});
    return call("scatter_add", {rows.x, index, updates}, {{"axis", 0}});
  }
  // Each row is its own first update, so a stable sort leaves the one that stays at the end of its run.
  const Value own = iota(size(rows.x, 0));
  const ValueList sorted = call(2, "sort", {concat({own, targets}, 0)});
  const Value last = call("searchsorted", {sorted[0], own}, {{"right", true}}) - 1;
  return take(concat({rows.x, updates}, 0), take(sorted[1], last, 0), 0);
}

Value scatter_elements(const Node& n) {
  const Value x = n[0];
  const Value places = gather_elements(reshape(iota(count(x)), {sizes(x)}), n[1], n.integer("axis", 0));
  return reshape(scatter_rows(n, {reshape(x, {count(x)}), places}, n[2]), {sizes(x)});
}

/// The flat indices of the elements that are not zero.
Value nonzero_places(Value x) {
  const Value flags = reshape(cast(x, DType::boolean), {count(x)});
  const Value order = call(2, "sort", {cast(flags, DType::int32)}, {{"descending", true}})[1];
  return slice(order, 0, 0, call("sum", {flags}, {{"dtype", DType::int64}}));
}

Value nonzero(const Node& n) {
  const Value places = nonzero_places(n[0]);
  if (n[0].rank() == 0) return reshape(integers({}), {0, size(places, 0)});
  const Value strides = call("cumprod", {sizes(n[0])}, {{"axis", 0}, {"exclusive", true}, {"reverse", true}});
  return binary("remainder", floor_divide(places, trailing(strides, 1)), trailing(sizes(n[0]), 1));
}

Value compress(const Node& n) {
  const Value x = n.has("axis") ? n[0] : reshape(n[0], {count(n[0])});
  const int64_t axis = n.integer("axis", 0);
  return take(x, nonzero_places(slice(n[1], 0, 0, size(x, axis))), axis);
}

/// An index out of range gives no hot element.
Value one_hot(const Node& n) {
  const int64_t axis = n.integer("axis", -1);
  const Value depth = reshape(cast(n[1], DType::int64), {integers({})});
  Value indices = unsqueeze(cast(n[0], DType::int64), axis);
  if (n.opset >= 11) indices = where(indices < 0, indices + depth, indices);
  const Value classes = trailing(iota(depth), axis == -1 ? 0 : indices.rank() - 1 - indices.axis(axis));
  return where(equal(indices, classes), entry(n[2], 1), entry(n[2], 0));
}

Value reverse_sequence(const Node& n) {
  const int64_t time = n.integer("time_axis", 0);
  if ((time != 0 && time != 1) || n.integer("batch_axis", 1) != 1 - time) {
    fail<AxisError>("the time axis and the batch axis must be 0 and 1, in either order");
  }
  const Value steps = trailing(iota(size(n[0], time)), 1 - time);
  const Value lengths = trailing(cast(n[1], DType::int64), time);
  const Value source = where(steps < lengths, lengths - 1 - steps, steps);
  return call("take_along_axis", {n[0], trailing(source, n[0].rank() - 2)}, {{"axis", time}});
}

}  // namespace

Translations index_translations() {
  return {
      {"Gather", [](const Node& n) { return take(n[0], n[1], n.integer("axis", 0)); }},
      {"GatherElements", [](const Node& n) { return gather_elements(n[0], n[1], n.integer("axis", 0)); }},
      {"GatherND",
       [](const Node& n) {
         const Rows rows = rows_of(n[0], n[1], n.integer("batch_dims", 0));
         return take(rows.x, rows.numbers, 0);
       }},
      {"Scatter ScatterElements", scatter_elements},
      {"ScatterND",
       [](const Node& n) { return reshape(scatter_rows(n, rows_of(n[0], n[1], 0), n[2]), {sizes(n[0])}); }},
      {"NonZero", nonzero},
      {"Compress", compress},
      {"OneHot", one_hot, {.first_setting = 0}},
      {"ReverseSequence", reverse_sequence},
  };
}

}  // namespace subgrad::detail::onnx
