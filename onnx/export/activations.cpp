// The activations that are more than another name for one of ONNX's.

#include <subgrad/core/kernels/elementwise.hpp>
#include <subgrad/onnx/export/symbol.hpp>

#include <cmath>
#include <numbers>

namespace subgrad::detail::onnx {
namespace {

/// A number that the op rounds to the dtype of its result.
Symbol rounded(const Call& c, const char* attr) {
  return cast(c.constant(c.attrs.real(attr), floating_dtype(c.fact().dtype)), c.work);
}

// An attribute of a node is a float32, so for float64 these are written out.

Symbol leaky_relu(const Call& c) {
  const Symbol x = c[0];
  const double slope = c.attrs.real("slope");
  return c.work == DType::float64 ? where(x > 0, x, x * slope) : node("LeakyRelu", {x}, {{"alpha", slope}});
}

Symbol elu(const Call& c) {
  const Symbol x = c[0];
  const double alpha = c.attrs.real("alpha");
  if (c.is("elu") && c.work != DType::float64) return node("Elu", {x}, {{"alpha", alpha}});
  return where(x > 0, x, exp_less_one(c.is("celu") ? x / alpha : x) * alpha);
}

Symbol selu(const Call& c) {
  const Symbol x = c[0];
  if (c.work != DType::float64) return node("Selu", {x});
  return where(x > 0, x * kernels::selu_scale, exp_less_one(x) * kernels::selu_depth);
}

Symbol clip(const Symbol& x, double low, double high) { return node("Clip", {x, x.like(low), x.like(high)}); }

Symbol hardsigmoid(const Call& c) {
  if (c.work == DType::float64) return clip(c[0] + 3, 0, 6) / 6;
  return node("HardSigmoid", {c[0]}, {{"alpha", 1.0 / 6}, {"beta", 0.5}});
}

Symbol gelu(const Call& c) {
  const Symbol x = c[0];
  const Symbol step = c.attrs.flag("approximate")
                          ? node("Tanh", {(x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)})
                          : node("Erf", {x / std::numbers::sqrt2});
  return x * (step + 1) * 0.5;
}

Symbol shrink(const Call& c) {
  const Symbol x = c[0];
  const Symbol limit = rounded(c, "lambda");
  const Symbol outside = c.is("softshrink") ? x - node("Sign", {x}) * limit : x;
  return where(node("LessOrEqual", {node("Abs", {x}), limit}), x.like(0), outside);
}

Symbol threshold(const Call& c) {
  const Symbol x = c[0];
  return where(node("LessOrEqual", {x, rounded(c, "limit")}), rounded(c, "value"), x);
}

Symbol prelu(const Call& c) {
  const int64_t rank = c.fact().rank();
  const Symbol slopes = rank < 2 ? reshape(c[1], c[1].ints({})) : trailing(c[1], rank - 2);
  return node("PRelu", {c[0], slopes});
}

Symbol glu(const Call& c) {
  const Symbols halves = c.emitter.add("Split", {c[0]}, {{"axis", c.attrs.integer("axis")}}, {c.work, c.work});
  return halves[0] * node("Sigmoid", {halves[1]});
}

}  // namespace

Exports activation_exports() {
  using enum Work;
  return {
      {"leaky_relu", direct, leaky_relu},
      {"silu", wide, [](const Call& c) { return c[0] * node("Sigmoid", {c[0]}); }},
      {"gelu", wide, gelu},
      {"elu celu", wide, elu},
      {"selu", direct, selu},
      {"mish", wide, [](const Call& c) { return c[0] * node("Tanh", {node("Softplus", {c[0]})}); }},
      {"log_sigmoid", wide, [](const Call& c) { return -node("Softplus", {-c[0]}); }},
      {"tanhshrink", wide, [](const Call& c) { return c[0] - node("Tanh", {c[0]}); }},
      {"glu", wide, glu},
      {"hardtanh", direct, [](const Call& c) { return clip(c[0], c.attrs.real("min"), c.attrs.real("max")); }},
      {"relu6", direct, [](const Call& c) { return clip(c[0], 0, 6); }},
      {"hardsigmoid", direct, hardsigmoid},
      {"softshrink hardshrink", wide, shrink},
      {"threshold", direct, threshold},
      {"prelu", direct, prelu},
  };
}

}  // namespace subgrad::detail::onnx
