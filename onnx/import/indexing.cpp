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

Value scattered(const Node& n, Value x, Value index, Value updates, int64_t axis) {
  const std::string reduction = n.choice("reduction", "none add mul min max mean");
  if (reduction == "none") return call("scatter", {x, index, updates}, {{"axis", axis}});
  const auto reduced = [&](Value start, Value values, const std::string& how) {
    return call("scatter_reduce", {start, index, values}, {{"axis", axis}, {"reduction", how}});
  };
  if (reduction != "mean" || is_floating(x.dtype()))
    return reduced(x, updates, reduction == "add" ? "sum" : reduction == "mul" ? "prod" : reduction);
  // A mean of integers is rounded down. Quotients and remainders are totalled apart, so that no total overflows.
  const Value own = cast(x, DType::int64);
  const Value others = cast(updates, DType::int64);
  const Value counts = reduced(call("ones_like", {own}), call("ones_like", {others}), "sum");
  const Value divisors = gather_elements(counts, index, axis);
  const auto total_of = [&](const char* part) {
    return reduced(binary(part, own, counts), binary(part, others, divisors), "sum");
  };
  return cast(total_of("floor_divide") + floor_divide(total_of("remainder"), counts), x.dtype());
}

Value scatter_nd(const Node& n) {
  const Rows rows = rows_of(n[0], n[1], 0);
  const Value targets = reshape(rows.numbers, {count(rows.numbers)});
  const Value updates = reshape(n[2], {size(targets, 0), sizes(rows.x, 1)});
  const Value index = call("broadcast_to", {trailing(targets, rows.x.rank() - 1)}, {{"shape", sizes(updates)}});
  return reshape(scattered(n, rows.x, index, updates, 0), {sizes(n[0])});
}

/// In ONNX the condition may be shorter or longer than the axis.
Value compress(const Node& n) {
  const Value x = n.has("axis") ? n[0] : call("flatten", {n[0]});
  const int64_t axis = n.integer("axis", 0);
  const Value mask = slice(cast(n[1], DType::boolean), 0, 0, size(x, axis));
  return call("compress", {slice(x, axis, 0, size(n[1], 0)), mask}, {{"axis", axis}});
}

ValueList unique(const Node& n) {
  const ValueList found = call(4, "unique", {n.has("axis") ? n[0] : call("flatten", {n[0]})},
                               {{"axis", n.integer("axis", 0)}, {"sorted", n.flag("sorted", true)}});
  return {found[0], found[3], found[1], found[2]};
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
      {"Scatter ScatterElements", [](const Node& n) { return scattered(n, n[0], n[1], n[2], n.integer("axis", 0)); }},
      {"ScatterND", scatter_nd},
      {"NonZero",
       [](const Node& n) {
         return permute(call("nonzero", {n[0]}), {1, 0});
       }},
      {"Compress", compress},
      {"Unique", unique},
      {"OneHot", one_hot, {.first_setting = 0}},
      {"ReverseSequence", reverse_sequence},
  };
}

}  // namespace subgrad::detail::onnx
