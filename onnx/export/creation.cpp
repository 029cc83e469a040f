// New tensors and random numbers.

#include <subgrad/onnx/export/symbol.hpp>

namespace subgrad::detail::onnx {
namespace {

Symbol fill(const Call& c) {
  const Symbol value =
      c.is("full full_like") ? c.scalar("value", c.work) : c.constant(c.is("ones ones_like") ? 1 : 0, c.work);
  return node("Expand", {value, c.has_input(0) ? sizes(c.raw(0)) : c.list("shape")});
}

Symbol arange(const Call& c) {
  const bool whole = find_op("arange")->result.dtype(partial_call(c.step, c.facts)) == DType::int64;
  const auto bound = [&](const char* attr) { return c.scalar(attr, whole ? DType::int64 : DType::float64); };
  return node("Range", {bound("start"), bound("stop"), bound("step")});
}

Symbol linspace(const Call& c) {
  const Symbol start = c.scalar("start", DType::float64);
  const Symbol stop = c.scalar("stop", DType::float64);
  const Symbol count = c.scalar("num", DType::float64);
  const Symbol gaps = node("Max", {count - 1, count.like(1)});
  const Symbol places = iota(count);
  const Symbol y = where(equal(places, gaps), stop, start + places * ((stop - start) / gaps));
  return is_floating(c.work) ? y : node("Floor", {y});
}

Symbol eye(const Call& c) {
  const Symbol rows = c.scalar("n", DType::int64);
  const Symbol columns = c.scalar("m", DType::int64);
  return equal(trailing(iota(rows), 1), iota(columns ? columns : rows));
}

Symbol draw(const char* op, const Symbol& shape, DType dtype) {
  return node(op, {node("Expand", {cast(shape.like(0), dtype), shape})});
}

Symbol uniform(const Symbol& shape) { return draw("RandomUniformLike", shape, DType::float64); }

Symbol randint(const Call& c) {
  const Symbol low = c.scalar("low", DType::int64);
  return cast(uniform(c.list("shape")) * cast(c.scalar("high", DType::int64) - low, DType::float64), DType::int64) +
         low;
}

/// The places of the `count` largest along the last axis.
Symbol winners(const Symbol& keys, const Symbol& count) {
  return keys.emitter->add("TopK", {keys, count}, {}, {keys.dtype, DType::int64})[1];
}

Symbol multinomial(const Call& c) {
  const Symbol weights = cast(c.raw(0), DType::float64);
  const Symbol count = c.list("num_samples");
  // A race of exponential clocks that run at the rates of the weights.
  const auto race = [](const Symbol& rates) { return rates / -node("Log", {uniform(sizes(rates))}); };
  if (!c.attrs.flag("replacement")) return winners(race(weights), count);
  const Symbol repeated = node("Expand", {unsqueeze(weights, {-2}), concat({count, count.ints({1})})});
  return node("ArgMax", {race(repeated)}, {{"axis", -1}, {"keepdims", 0}});
}

Symbol dropout(const Call& c) {
  if (c.attrs.has("training") && !c.attrs.flag("training")) return c.raw(0);
  if (c.attrs.has("training") && c.attrs.has("p") && c.attrs.real("p") == 1)
    return node("Expand", {c.constant(0, c.work), sizes(c.raw(0))});
  return node("Dropout", {c[0], c.scalar("p", DType::float32), c.scalar("training", DType::boolean)});
}

}  // namespace

Exports creation_exports() {
  using enum Work;
  return {
      {"zeros ones full zeros_like ones_like full_like", result, fill, "shape value"},
      {"arange", result, arange, "start stop step"},
      {"linspace", result, linspace, "start stop num"},
      {"eye", result, eye, "n m"},
      {"rand randn", direct,
       [](const Call& c) {
         return draw(c.is("rand") ? "RandomUniformLike" : "RandomNormalLike", c.list("shape"), c.work);
       },
       "shape"},
      {"randint", result, randint, "low high shape"},
      {"randperm", result, [](const Call& c) { return winners(uniform(c.list("n")), c.list("n")); }, "n"},
      {"multinomial", result, multinomial, "num_samples"},
      {"dropout", direct, dropout, "p training"},
  };
}

}  // namespace subgrad::detail::onnx
