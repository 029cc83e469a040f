// Element-wise ops.

#include <subgrad/onnx/counterparts.hpp>
#include <subgrad/onnx/export/symbol.hpp>

#include <cmath>
#include <numbers>

namespace subgrad::detail::onnx {
namespace {

const char* onnx_name(const Call& c) { return counterpart(c.step.op).theirs; }

Symbol renamed(const Call& c) { return node(onnx_name(c), {c[0], c[1]}); }

Symbol extreme(const Call& c) {
  Symbol operands[] = {c[0], c[1]};
  if (c.attrs.has("axis")) {
    const int64_t spare = std::abs(c.fact(0).rank() - c.fact(1).rank());
    const int64_t axis = c.attrs.integer("axis");
    const int64_t start = spare == 0 ? 0 : axis < 0 ? spare + axis + 1 : axis;
    if (start < 0 || start > spare)
      fail<AxisError>(c.step.op, ": axis ", axis, " is out of range; use ", -spare - 1, " to ", spare);
    Symbol& lower = operands[c.fact(0).rank() < c.fact(1).rank() ? 0 : 1];
    lower = trailing(lower, spare - start);
  }
  return node(onnx_name(c), {operands[0], operands[1]});
}

Symbol division(const Call& c) {
  const Symbol x = c[0];
  const Symbol y = c[1];
  const bool floating = is_floating(c.work);
  Symbol rest = node("Mod", {x, y}, {{"fmod", floating || c.is("fmod") ? 1 : 0}});
  if (c.is("fmod")) return rest;
  if (floating) rest = where(node("Sign", {rest}) * y < 0, rest + y, rest);
  if (c.is("remainder")) return rest;
  if (floating) return node("Round", {(x - rest) / y});
  // Div rounds towards zero. Taking the rest off first could overflow.
  const Symbol quotient = x / y;
  return where(node("Sign", {rest}) * node("Sign", {x}) < 0, quotient - 1, quotient);
}

Symbol clamp(const Call& c) {
  // A bound need not fit a narrower integer.
  const DType dtype = is_floating(c.work) ? c.work : DType::int64;
  const Symbol x = cast(c.raw(0), dtype);
  // A bound that is left out is the largest finite number to Clip, which would catch an infinity.
  const auto bound = [&](const char* attr, double far) {
    const Symbol given = c.scalar(attr, dtype);
    return given || !is_floating(dtype) ? given : x.like(far);
  };
  return node("Clip", {x, bound("min", -INFINITY), bound("max", INFINITY)});
}

Symbol nan_to_num(const Call& c) {
  if (!is_floating(c.work)) return c.raw(0);
  const double largest = largest_finite(c.fact().dtype);
  const Symbol x = c[0];
  const auto given = [&](const char* attr, double fallback) {
    return x.like(c.attrs.has(attr) ? c.attrs.real(attr) : fallback);
  };
  const Symbol finite =
      where(equal(x, HUGE_VAL), given("posinf", largest), where(equal(x, -HUGE_VAL), given("neginf", -largest), x));
  return where(node("IsNaN", {x}), given("nan", 0), finite);
}

Symbol classify(const Call& c) {
  const Symbol x = cast(c.raw(0), floating_dtype(c.work));
  if (c.is("isfinite")) return node("Abs", {x}) < HUGE_VAL;
  return node(c.is("isnan") ? "IsNaN" : "IsInf", {x});
}

/// The quotient makes up for the rounding of 1 + x.
Symbol log1p(const Call& c) {
  const Symbol x = c[0];
  const Symbol u = x + 1;
  return where(node("Or", {equal(u, 1), equal(u, HUGE_VAL)}), x, node("Log", {u}) * (x / (u - 1)));
}

Symbol leaky_relu(const Call& c) {
  const Symbol x = c[0];
  const double slope = c.attrs.real("slope");
  // An attribute is a float32.
  return c.work == DType::float64 ? where(x > 0, x, x * slope) : node("LeakyRelu", {x}, {{"alpha", slope}});
}

Symbol gelu(const Call& c) {
  const Symbol x = c[0];
  const Symbol step = c.attrs.flag("approximate")
                          ? node("Tanh", {(x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)})
                          : node("Erf", {x / std::numbers::sqrt2});
  return x * (step + 1) * 0.5;
}

}  // namespace

Symbol log_add_exp(const Symbol& x, const Symbol& y) {
  // Like infinities have no difference.
  return where(equal(x, y), x + std::numbers::ln2, node("Max", {x, y}) + node("Softplus", {-node("Abs", {x - y})}));
}

Exports math_exports() {
  using enum Work;
  Exports exports = {
      {"add sub mul div pow", direct, renamed},
      {"floor ceil round", direct, [](const Call& c) { return is_floating(c.work) ? renamed(c) : c.raw(0); }},
      {"equal less less_equal greater greater_equal", inputs, renamed},
      {"not_equal", inputs, [](const Call& c) { return negated(equal(c[0], c[1])); }},
      {"logical_and logical_or logical_not", result, renamed},
      {"isnan isinf isfinite", inputs, classify},
      {"where", direct, [](const Call& c) { return where(c.raw(0), c[1], c[2]); }},
      {"minimum maximum", direct, extreme},
      {"floor_divide remainder fmod", wide, division},
      {"square", direct, [](const Call& c) { return c[0] * c[0]; }},
      {"rsqrt", wide, [](const Call& c) { return node("Reciprocal", {node("Sqrt", {c[0]})}); }},
      {"clamp", direct, clamp, "min max"},
      {"nan_to_num", wide, nan_to_num},
      // Unlike exp(x) - 1, this is accurate near 0.
      {"expm1", wide, [](const Call& c) { return node("Tanh", {c[0] * 0.5}) * (node("Exp", {c[0]}) + 1); }},
      {"log1p", wide, log1p},
      {"logaddexp", wide, [](const Call& c) { return log_add_exp(c[0], c[1]); }},
      {"leaky_relu", direct, leaky_relu},
      {"silu", wide, [](const Call& c) { return c[0] * node("Sigmoid", {c[0]}); }},
      {"gelu", wide, gelu},
  };
  for (const Counterpart& function : plain_functions) exports.emplace_back(function.ours, direct, renamed);
  return exports;
}

}  // namespace subgrad::detail::onnx
