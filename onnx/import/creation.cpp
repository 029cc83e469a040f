// Constants, ranges, windows and random numbers. A node's `seed` is passed over: all draw from `manual_seed`'s stream.

#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/onnx/import/node.hpp>

#include <numbers>

namespace subgrad::detail::onnx {
namespace {

Value constant_node(const Node& n) {
  if (n.has("value_string") || n.has("value_strings")) unsupported("of dtype string");
  if (n.has("value_int")) return constant(n.get<int64_t>("value_int"), DType::int64);
  if (n.has("value_ints")) return integers(n.get<Ints>("value_ints"));
  if (n.has("value_float")) return constant(n.get<double>("value_float"), DType::float32);
  if (n.has("value_floats")) return constant(dense(tensor(n.get<std::vector<double>>("value_floats")), DType::float32));
  return constant(n.get<Tensor>("value"));
}

Value constant_of_shape(const Node& n) {
  const Value fill = n.has("value") ? constant(n.get<Tensor>("value")) : constant(0, DType::float32);
  return call("full", {}, {{"shape", n[0]}, {"value", fill}, {"dtype", fill.dtype()}});
}

Value eye_like(const Node& n) {
  const Value diagonal = iota(size(n[0], 1)) - trailing(iota(size(n[0], 0)), 1);
  return cast(equal(diagonal, n.integer("k", 0)), n.dtype("dtype", n[0].dtype()));
}

Value window(const Node& n) {
  const Value period = cast(n[0], DType::float64) - (n.flag("periodic", true) ? 0 : 1);
  const Value angle = cast(iota(n[0]), DType::float64) * (2 * std::numbers::pi) / period;
  const Value wave = call("cos", {angle});
  const double level = n.is("HannWindow") ? 0.5 : n.opset < 29 ? 25.0 / 46 : n.real("alpha", 0.54F);
  const double swing = n.is("HannWindow") || n.opset < 29 ? 1 - level : n.real("beta", 0.46F);
  const Value y = n.is("BlackmanWindow") ? 0.42 - wave * 0.5 + call("cos", {angle * 2}) * 0.08 : level - wave * swing;
  return cast(y, n.dtype("output_datatype", DType::float32));
}

Value random_numbers(const Node& n) {
  const bool like = n.def.op.ends_with("Like");
  const bool normal = n.def.op.starts_with("RandomNormal");
  const Value draw = call(normal ? "randn" : "rand", {},
                          {{"shape", like ? sizes(n[0]) : integers(n.get<Ints>("shape"))},
                           {"dtype", n.dtype("dtype", like ? n[0].dtype() : DType::float32)}});
  if (normal) return draw * n.real("scale", 1) + n.real("mean", 0);
  return draw * (n.real("high", 1) - n.real("low", 0)) + n.real("low", 0);
}

Value bernoulli(const Node& n) {
  const Value draw = call("rand", {}, {{"shape", sizes(n[0])}, {"dtype", compute_dtype(n[0].dtype())}});
  return cast(draw < n[0], n.dtype("dtype", n[0].dtype()));
}

Value multinomial(const Node& n) {
  const Value draws = call("multinomial", {call("softmax", {n[0]})},
                           {{"num_samples", n.integer("sample_size", 1)}, {"replacement", true}});
  return cast(draws, n.dtype("dtype", DType::int32));
}

ValueList dropout(const Node& n) {
  const Value ratio = n.optional(1) ? n[1] : constant(n.real("ratio", 0.5), DType::float64);
  const Value training = n.optional(2) ? n[2] : constant(n.opset < 7 && !n.flag("is_test"), DType::boolean);
  const auto dropped = [&](Value x) {
    return training.is(0) ? x : call("dropout", {x}, {{"p", ratio}, {"training", training}});
  };
  if (!n.wants(1)) return {dropped(n[0])};
  const Value scale = dropped(call("ones_like", {n[0]}));
  return {where(scale > 0, n[0] * scale, 0), cast(scale > 0, n.opset < 10 ? n[0].dtype() : DType::boolean)};
}

}  // namespace

Translations creation_translations() {
  constexpr Traits only_settings{.first_setting = 0};
  return {
      {"Constant", constant_node},
      {"ConstantOfShape", constant_of_shape},
      {"Range",
       [](const Node& n) {
         return call("arange", {}, {{"start", n[0]}, {"stop", n[1]}, {"step", n[2]}, {"dtype", n[0].dtype()}});
       },
       only_settings},
      {"EyeLike", eye_like, only_settings},
      {"HannWindow HammingWindow BlackmanWindow", window},
      {"RandomUniform RandomUniformLike RandomNormal RandomNormalLike", random_numbers, only_settings},
      {"Bernoulli", bernoulli, only_settings},
      {"Multinomial", multinomial, only_settings},
      {"Dropout", dropout, {.first_setting = 1}},
  };
}

}  // namespace subgrad::detail::onnx
