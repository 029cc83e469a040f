// Element-wise ops.

#include <subgrad/onnx/counterparts.hpp>
#include <subgrad/onnx/import/builder.hpp>
#include <subgrad/onnx/import/node.hpp>

#include <cmath>
#include <limits>

namespace subgrad::detail::onnx {
namespace {

const char* our_name(const Node& n) { return counterpart(n.def.op).ours; }

Value plain_function(const Node& n) { return cast(call(our_name(n), {n[0]}), n[0].dtype()); }

/// Before opset 7, the second operand could be placed to start at an axis of the first.
Value second_operand(const Node& n) {
  if (n.opset >= 7 || !n.flag("broadcast") || !n.has("axis") || n[1].rank() == 0) return n[1];
  return trailing(n[1], n[0].rank() - n[0].axis(n.get<int64_t>("axis")) - n[1].rank());
}

/// x - log(sum(exp(x))) is how ONNX writes out a LogSoftmax. As one op it is faster, and keeps results near 0.
Value subtract(const Node& n) {
  const Builder& builder = Builder::current();
  const Value y = second_operand(n);
  const Step* log = builder.maker(y.key(), "log");
  const Step* sum = log != nullptr ? builder.maker(log->inputs[0], "sum") : nullptr;
  const Step* exp = sum != nullptr ? builder.maker(sum->inputs[0], "exp") : nullptr;
  if (exp == nullptr || exp->inputs[0] != n[0].key() || !with_defaults(*find_op("sum"), sum->attrs).flag("keepdims"))
    return n[0] - y;
  const Ints axes = sum->attrs.axes().list();
  return axes.size() == 1 ? call("log_softmax", {n[0]}, {{"axis", axes[0]}}) : n[0] - y;
}

Value divide(const Node& n) {
  const Value y = second_operand(n);
  // Integers round towards zero.
  return is_floating(n[0].dtype()) ? n[0] / y : floor_divide(n[0] - binary("fmod", n[0], y), y);
}

Value power(const Node& n) {
  const Value y = second_operand(n);
  const bool mixed = !is_floating(n[0].dtype()) && is_floating(y.dtype());
  return cast(binary("pow", mixed ? cast(n[0], DType::float64) : n[0], y), n[0].dtype());
}

Value combine_all(const Node& n) {
  const char* op = n.is("Sum") || n.is("Mean") ? "add" : our_name(n);
  Value result = n[0];
  for (size_t i = 1; i < n.inputs.size(); ++i) result = binary(op, result, n[i]);
  return n.is("Mean") ? result / n.inputs.size() : result;
}

Value clip(const Node& n) {
  if (n.opset < 11) {
    constexpr double largest = std::numeric_limits<float>::max();
    return call("clamp", {n[0]}, {{"min", n.real("min", -largest)}, {"max", n.real("max", largest)}});
  }
  const Value low = n.optional(1);
  const Value high = n.optional(2);
  if (!low && !high) return n[0];
  if ((!low || low.is_known()) && (!high || high.is_known()))
    return call("clamp", {n[0]}, {{"min", low}, {"max", high}});
  // Unlike attributes, these bounds get gradients.
  const auto bounded = [](const char* op, Value x, Value bound) {
    return bound ? call(op, {x, reshape(bound, {integers({})})}, {{"ties", "first"}}) : x;
  };
  return bounded("minimum", bounded("maximum", n[0], low), high);
}

Value is_inf(const Node& n) {
  const bool negative = n.flag("detect_negative", true);
  const bool positive = n.flag("detect_positive", true);
  if (negative && positive) return call("isinf", {n[0]});
  return equal(n[0], negative ? -HUGE_VAL : positive ? HUGE_VAL : std::nan(""));
}

Value gelu(const Node& n) {
  return call("gelu", {n[0]}, {{"approximate", n.choice("approximate", "none tanh") == "tanh"}});
}

Value swish(const Node& n) {
  const double alpha = n.real("alpha", 1);
  return alpha == 1 ? call("silu", {n[0]}) : n[0] * call("sigmoid", {n[0] * alpha});
}

Value hard_sigmoid(const Node& n) {
  const double alpha = n.real("alpha", 0.2F);
  const double beta = n.real("beta", 0.5);
  if (alpha == 1.0F / 6 && beta == 0.5) return call("hardsigmoid", {n[0]});
  return call("clamp", {n[0] * alpha + beta}, {{"min", 0}, {"max", 1}});
}

Value elu(const Node& n) { return call(n.is("Elu") ? "elu" : "celu", {n[0]}, {{"alpha", n.real("alpha", 1)}}); }

Value selu(const Node& n) {
  const bool first = n.opset < 6;
  if (!first && !n.has("alpha") && !n.has("gamma")) return call("selu", {n[0]});
  const double alpha = n.real("alpha", first ? 1.6732F : 1.6732632F);
  return call("elu", {n[0]}, {{"alpha", alpha}}) * n.real("gamma", first ? 1.0507F : 1.050701F);
}

Value prelu(const Node& n) {
  // Before opset 7, a vector of slopes lay along the channels.
  const Value slope = n.opset < 7 && n[1].rank() == 1 ? trailing(n[1], n[0].rank() - 2) : n[1];
  return where(n[0] > 0, n[0], n[0] * slope);
}

Value shrink(const Node& n) {
  const Value x = is_floating(n[0].dtype()) ? n[0] : cast(n[0], DType::float64);
  const double bias = n.real("bias", 0);
  const double edge = n.real("lambd", 0.5);
  return cast(where(x < -edge, x + bias, where(x > edge, x - bias, 0)), n[0].dtype());
}

Value bit_shift(const Node& n) {
  return binary(n.choice("direction", "LEFT RIGHT") == "LEFT" ? "bitwise_left_shift" : "bitwise_right_shift", n[0],
                n[1]);
}

}  // namespace

Translations math_translations() {
  Translations translations = {
      {"Floor Ceil Round", plain_function},
      {"Not IsNaN", [](const Node& n) { return call(our_name(n), {n[0]}); }},
      {"Add Mul Equal Less LessOrEqual Greater GreaterOrEqual And Or",
       [](const Node& n) { return binary(our_name(n), n[0], second_operand(n)); }},
      {"Xor", [](const Node& n) { return binary("not_equal", n[0], second_operand(n)); }},
      {"Sub", subtract},
      {"Div", divide},
      {"Mod", [](const Node& n) { return binary(n.flag("fmod") ? "fmod" : "remainder", n[0], n[1]); }},
      {"Pow", power, {.first_setting = 1}},
      {"Min Max", combine_all},
      {"Sum Mean", combine_all, widens},
      {"Clip", clip, {.first_setting = 1}},
      {"IsInf", is_inf},
      {"Where", [](const Node& n) { return where(n[0], n[1], n[2]); }},
      {"Cast", [](const Node& n) { return cast(n[0], dtype_of_code(n.get<int64_t>("to"))); }},
      {"CastLike", [](const Node& n) { return cast(n[0], n[1].dtype()); }, {.first_setting = 1}},
      {"BitwiseAnd", [](const Node& n) { return binary("bitwise_and", n[0], n[1]); }},
      {"BitwiseOr", [](const Node& n) { return binary("bitwise_or", n[0], n[1]); }},
      {"BitwiseXor", [](const Node& n) { return binary("bitwise_xor", n[0], n[1]); }},
      {"BitwiseNot", [](const Node& n) { return call("bitwise_not", {n[0]}); }},
      {"BitShift", bit_shift},
      {"LeakyRelu",
       [](const Node& n) {
         return call("leaky_relu", {n[0]}, {{"slope", n.real("alpha", 0.01F)}});
       }},
      {"PRelu", prelu},
      {"Elu Celu", elu},
      {"Selu", selu, widens},
      {"Gelu", gelu},
      {"GeGLU", [](const Node& n) { return gelu(n) * n[1]; }, widens},
      {"Swish", swish, widens},
      {"SwiGLU", [](const Node& n) { return swish(n) * n[1]; }, widens},
      {"Log1p", [](const Node& n) { return call("log1p", {n[0]}); }},
      {"Expm1", [](const Node& n) { return call("expm1", {n[0]}); }},
      {"Mish", [](const Node& n) { return call("mish", {n[0]}); }},
      {"HardSigmoid", hard_sigmoid, widens},
      {"ThresholdedRelu", [](const Node& n) { return where(n[0] > n.real("alpha", 1), n[0], 0); }, widens},
      {"Shrink", shrink, widens},
  };
  for (const Counterpart& function : plain_functions) translations.emplace_back(function.theirs, plain_function);
  return translations;
}

}  // namespace subgrad::detail::onnx
