// New tensors and random numbers.

#include <subgrad/onnx/export/wire.hpp>

namespace subgrad::detail::onnx {
namespace {

Wire fill(const Call& c) {
  const Wire value =
      c.is("full full_like") ? c.scalar("value", c.work) : c.constant(c.is("ones ones_like") ? 1 : 0, c.work);
  return node("Expand", {value, c.has_input(0) ? sizes(c.raw(0)) : c.list("shape")});
}

Wire arange(const Call& c) {
  const bool whole = range_dtype(c.step, c.facts) == DType::int64;
  const auto bound = [&](const char* attr) { return c.scalar(attr, whole ? DType::int64 : DType::float64); };
  return node("Range", {bound("start"), bound("stop"), bound("step")});
}

Wire linspace(const Call& c) {
  const Wire start = c.scalar("start", DType::float64);
  const Wire stop = c.scalar("stop", DType::float64);
  const Wire count = c.scalar("num", DType::float64);
  const Wire gaps = node("Max", {count - 1, count.like(1)});
  const Wire places = iota(count);
  const Wire y = where(equal(places, gaps), stop, start + places * ((stop - start) / gaps));
  return is_floating(c.work) ? y : node("Floor", {y});
}

Wire eye(const Call& c) {
  const Wire rows = c.scalar("n", DType::int64);
  const Wire columns = c.scalar("m", DType::int64);
  return equal(trailing(iota(rows), 1), iota(columns ? columns : rows));
}

Wire draw(const char* op, const Wire& shape, DType dtype) {
  return node(op, {node("Expand", {cast(shape.like(0), dtype), shape})});
}

Wire uniform(const Wire& shape) { return draw("RandomUniformLike", shape, DType::float64); }

Wire randint(const Call& c) {
  const Wire low = c.scalar("low", DType::int64);
  return cast(uniform(c.list("shape")) * cast(c.scalar("high", DType::int64) - low, DType::float64), DType::int64) +
         low;
}

/// The places of the `count` largest along the last axis.
Wire winners(const Wire& keys, const Wire& count) {
  return keys.emitter->add("TopK", {keys, count}, {}, {keys.dtype, DType::int64})[1];
}

Wire multinomial(const Call& c) {
  const Wire weights = cast(c.raw(0), DType::float64);
  const Wire count = c.list("num_samples");
  // A race of exponential clocks that run at the rates of the weights.
  const auto race = [](const Wire& rates) { return rates / -node("Log", {uniform(sizes(rates))}); };
  if (!c.attrs.flag("replacement")) return winners(race(weights), count);
  const Wire repeated = node("Expand", {unsqueeze(weights, {-2}), concat({count, count.ints({1})})});
  return node("ArgMax", {race(repeated)}, {{"axis", -1}, {"keepdims", 0}});
}

Wire dropout(const Call& c) {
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
