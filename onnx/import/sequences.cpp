// Attention, rotary embeddings and recurrent layers.

#include <subgrad/core/base/words.hpp>
#include <subgrad/io/tensor_file.hpp>
#include <subgrad/onnx/import/node.hpp>

#include <cmath>

namespace subgrad::detail::onnx {
namespace {

/// [batch, length, heads * width] as [batch, heads, length, width], which an input of rank 4 already is.
Value with_heads(const Node& n, Value x, const char* heads) {
  if (x.rank() == 4) return x;
  const int64_t count = n.positive(heads);
  return permute(reshape(x, {sizes(x, 0, 2), count, floor_divide(size(x, 2), count)}), {0, 2, 1, 3});
}

/// Undoes `with_heads` for the first input.
Value without_heads(const Node& n, Value y) {
  return n[0].rank() == 4 ? y : reshape(permute(y, {0, 2, 1, 3}), {size(y, 0), size(y, 2), size(y, 1) * size(y, 3)});
}

/// What is added to the scores: the mask, and -inf for each key that a query may not see. None if nothing is.
Value attention_bias(const Node& n, Value q, Value k) {
  Value bias = n.optional(3);
  const auto allow_only = [&](Value allowed) {
    bias = where(allowed, bias ? bias : constant(0, q.dtype()), -HUGE_VAL);
  };
  if (bias && bias.dtype() == DType::boolean) allow_only(std::exchange(bias, {}));
  if (bias && !equal(size(bias, -1), size(k, 2)).is(1)) {
    Ints none = Ints::filled(bias.rank(), 0);
    const Value after = list({slice(integers(none), 0, 1, max_rank), size(k, 2) - size(bias, -1)});
    bias = call("pad", {bias}, {{"before", none}, {"after", after}, {"value", -HUGE_VAL}});
  }
  const Value keys = iota(size(k, 2));
  Value queries = trailing(iota(size(q, 2)), 1);
  if (n.optional(4)) queries = queries + size(n[4], 2);
  if (n.optional(6)) {
    queries = queries + trailing(n[6] - size(q, 2), 3);
    allow_only(keys < trailing(n[6], 3));
  }
  if (n.flag("is_causal")) allow_only(keys <= queries);
  if (const int64_t left = n.integer("left_window_size", -1); left >= 0) allow_only(queries - keys <= left);
  if (const int64_t right = n.integer("right_window_size", -1); right >= 0) allow_only(keys - queries <= right);
  return bias;
}

ValueList attention(const Node& n) {
  const Value q = with_heads(n, n[0], "q_num_heads");
  const auto with_past = [&](size_t input, size_t past) {
    const Value x = with_heads(n, n[input], "kv_num_heads");
    return n.optional(past) ? concat({n[past], x}, 2) : x;
  };
  const Value keys = with_past(1, 4);
  const Value values = with_past(2, 5);
  // Neighbouring heads of the query share one of the keys.
  const Value sharing = floor_divide(size(q, 1), size(keys, 1));
  const auto shared = [&](Value x) { return sharing.is(1) ? x : take(x, floor_divide(iota(size(q, 1)), sharing), 1); };
  const Value k = shared(keys);
  const Value v = shared(values);
  const Value bias = attention_bias(n, q, k);
  const Value scale = n.has("scale") ? constant(n.get<double>("scale"), DType::float64)
                                     : call("rsqrt", {cast(size(q, 3), DType::float64)});
  const double cap = n.real("softcap", 0);
  // In a half type, the op is defined by where it rounds.
  if (cap <= 0 && !n.wants(3) && compute_dtype(q.dtype()) == q.dtype()) {
    return {without_heads(n, cast(call("attention", {q, k, v, bias}, {{"scale", scale}}), q.dtype())), keys, values};
  }
  const Value root = cast(call("sqrt", {scale}), q.dtype());
  const Value raw = call("matmul", {q * root, call("transpose", {k * root})});
  const Value capped = cap > 0 ? call("tanh", {raw / cap}) * cap : raw;
  const Value scores = bias ? capped + bias : capped;
  // A query that sees no key gives zeros.
  const Value blind = equal(call("reduce_max", {scores}, {{"axes", Ints{-1}}, {"keepdims", true}}), -HUGE_VAL);
  const Value precise = cast(where(blind, 0, scores), n.dtype("softmax_precision", q.dtype()));
  const Value weights = where(blind, 0, cast(softmax(precise, -1), q.dtype()));
  const int64_t shown = n.integer("qk_matmul_output_mode", 0);
  return {without_heads(n, cast(call("matmul", {weights, v}), q.dtype())), keys, values,
          shown == 1   ? capped
          : shown == 2 ? scores
          : shown == 3 ? weights
                       : raw};
}

Value rotary_embedding(const Node& n) {
  const Value x = with_heads(n, n[0], "num_heads");
  const Value width =
      n.flag("rotary_embedding_dim") ? constant(n.positive("rotary_embedding_dim"), DType::int64) : size(x, 3);
  const auto table = [&](Value cache) { return unsqueeze(n.optional(3) ? take(cache, n[3], 0) : cache, 1); };
  const Value cos = table(n[1]);
  const Value sin = table(n[2]);
  // An axis of two tells apart the elements of each pair, which are neighbours or half of the width apart.
  const int64_t axis = n.flag("interleaved") ? 4 : 3;
  const Value half = floor_divide(width, 2);
  const Value pairs = reshape(slice(x, 3, 0, width), {sizes(x, 0, 3), axis == 4 ? list({half, 2}) : list({2, half})});
  const Value a = take(pairs, constant(0, DType::int64), axis);
  const Value b = take(pairs, constant(1, DType::int64), axis);
  const Value turned =
      reshape(call("stack", {cos * a - sin * b, sin * a + cos * b}, {{"axis", axis}}), {sizes(x, 0, 3), width});
  return without_heads(n, concat({turned, slice(x, 3, width, INT64_MAX)}, 3));
}

/// The op's activation f, g or h, as the step `recurrent` names it.
std::string activation(const Node& n, int64_t direction, size_t which) {
  const size_t count = n.is("RNN") ? 1 : n.is("GRU") ? 2 : 3;
  if (!n.has("activations") || which >= count) return which == 0 && count > 1 ? "sigmoid" : "tanh";
  const auto& names = n.get<std::vector<std::string>>("activations");
  if (names.size() < count * (direction + 1)) fail<IoError>("it has too few activations");
  const std::string& name = names[count * direction + which];
  if (!is_among(name, "Sigmoid Tanh Relu")) unsupported("with the activation ", in_quotes(name));
  return lower_case(name);
}

/// One direction of an RNN, a GRU or an LSTM: every state, the last state and the last cell, for `x` [length, batch,
/// features].
ValueList one_direction(const Node& n, Value x, int64_t direction, bool backwards) {
  const auto own = [&](size_t input) { return input < 3 || n.optional(input) ? entry(n[input], direction) : Value(); };
  const auto initial = [&](size_t input, Value width) {
    if (n.optional(input)) return take(n[input], constant(direction, DType::int64), n.flag("layout") ? 1 : 0);
    return call("zeros", {}, {{"shape", list({size(x, 1), width})}, {"dtype", x.dtype()}});
  };
  const Value weight = own(2);
  const Value biases = own(3);
  const Value inputs = call("linear", {x, own(1), biases ? slice(biases, 0, 0, size(weight, 0)) : biases});
  return call(
      3, "recurrent",
      {inputs, weight, initial(5, size(weight, 1)), biases ? slice(biases, 0, size(weight, 0), INT64_MAX) : biases,
       n.is("LSTM") ? initial(6, size(weight, 1)) : Value(), n.optional(4), own(7)},
      {{"cell", lower_case(n.def.op)},
       {"reverse", backwards},
       {"f", activation(n, direction, 0)},
       {"g", activation(n, direction, 1)},
       {"h", activation(n, direction, 2)},
       {"clip", n.has("clip") ? std::optional(n.real("clip", 0)) : std::nullopt},
       {"linear_before_reset", n.flag("linear_before_reset")},
       {"input_forget", n.flag("input_forget")}});
}

ValueList recurrent(const Node& n) {
  const std::string direction = n.choice("direction", "forward reverse bidirectional");
  const bool batch_first = n.flag("layout");
  const Value x = batch_first ? permute(n[0], {1, 0, 2}) : n[0];
  ValueList parts[3];
  for (int64_t i = 0; i < (direction == "bidirectional" ? 2 : 1); ++i) {
    const ValueList results = one_direction(n, x, i, i == 1 || direction == "reverse");
    for (size_t output = 0; output < 3; ++output) parts[output].push_back(results[output]);
  }
  const Value states = call("stack", parts[0], {{"axis", 1}});
  const auto last = [&](const ValueList& part) { return call("stack", part, {{"axis", batch_first ? 1 : 0}}); };
  return {batch_first ? permute(states, {2, 0, 1, 3}) : states, last(parts[1]), last(parts[2])};
}

}  // namespace

Translations sequence_translations() {
  return {
      {"Attention", attention, {.first_setting = 3}},
      {"RotaryEmbedding", rotary_embedding, {.first_setting = 1}},
      {"RNN GRU LSTM", recurrent, widens},
  };
}

}  // namespace subgrad::detail::onnx
