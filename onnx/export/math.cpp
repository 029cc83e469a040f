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

Symbol atan2(const Call& c) {
  const Symbol y = c[0];
  const Symbol x = c[1];
  // The reciprocal shows the sign of a zero.
  const auto is_negative = [](const Symbol& v) { return v + node("Reciprocal", {v}) < 0; };
  const Symbol rise = node("Abs", {y});
  const Symbol run = node("Abs", {x});
  const Symbol acute = node("Atan", {where(equal(rise, run), node("Sign", {rise}), rise / run)});
  const Symbol angle = where(is_negative(x), -acute + std::numbers::pi, acute);
  return where(is_negative(y), -angle, angle);
}

Symbol hypot(const Call& c) {
  const Symbol a = node("Abs", {c[0]});
  const Symbol b = node("Abs", {c[1]});
  const Symbol larger = node("Max", {a, b});
  const Symbol ratio = where(equal(a, b), a.like(1), node("Min", {a, b}) / larger);
  return larger * node("Sqrt", {ratio * ratio + 1});
}

Symbol lerp(const Call& c) {
  const Symbol weight = c[2];
  const Symbol span = c[1] - c[0];
  return where(weight < 0.5, c[0] + weight * span, c[1] + (weight - 1) * span);
}

// This opset has no nodes for the bits of signed integers, so they are written in arithmetic.

/// The value of each bit but the sign, and then `last`, if there is one.
Symbol bit_values(const Symbol& x, std::optional<int64_t> last = std::nullopt) {
  Ints values;
  for (int64_t bit = 0; bit + 1 < 8 * item_size(x.dtype); ++bit) values.push_back(int64_t{1} << bit);
  if (last) values.push_back(*last);
  return cast(x.ints(values), x.dtype);
}

int64_t sign_bit(DType dtype) { return dtype == DType::int32 ? INT32_MIN : INT64_MIN; }

Symbol bitwise(const Call& c) {
  const Symbol x = c[0];
  const Symbol y = c[1];
  if (c.fact(0).dtype == DType::boolean && c.fact(1).dtype == DType::boolean)
    return node(c.is("bitwise_and") ? "And" : c.is("bitwise_or") ? "Or" : "Xor", {c.raw(0), c.raw(1)});
  const Symbol values = bit_values(x);
  const auto sign_of = [&](const Symbol& v) { return where(v < 0, v.like(sign_bit(c.work)), v.like(0)); };
  const auto bits_of = [&](const Symbol& v) {
    return node("Mod", {unsqueeze(v - sign_of(v), {-1}) / values, v.like(2)});
  };
  const Symbol both = node("ReduceSum", {bits_of(x) * bits_of(y) * values, x.ints({-1})}, {{"keepdims", 0}}) +
                      where(y < 0, sign_of(x), x.like(0));
  return c.is("bitwise_and") ? both : x - both + (c.is("bitwise_or") ? y : y - both);
}

Symbol shift(const Call& c) {
  const Symbol x = c[0];
  const Symbol count = c[1];
  const bool left = c.is("bitwise_left_shift");
  // A shift to the right by one less than the width leaves only the sign.
  const auto most = static_cast<double>(8 * item_size(c.work) - (left ? 1 : 2));
  const Symbol empties = node("Or", {count<0, count> most});
  const Symbol factor = node("Gather", {bit_values(x, sign_bit(c.work)), where(empties, count.like(0), count)});
  if (left) return where(empties, x.like(0), x * factor);
  return where(empties, where(x < 0, x.like(-1), x.like(0)), (x - node("Mod", {x, factor})) / factor);
}

}  // namespace

Symbol exp_less_one(const Symbol& x) { return node("Tanh", {x * 0.5}) * (node("Exp", {x}) + 1); }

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
      {"expm1", wide, [](const Call& c) { return exp_less_one(c[0]); }},
      {"log1p", wide, log1p},
      {"logaddexp", wide, [](const Call& c) { return log_add_exp(c[0], c[1]); }},
      {"log2", wide, [](const Call& c) { return node("Log", {c[0]}) / std::numbers::ln2; }},
      {"log10", wide, [](const Call& c) { return node("Log", {c[0]}) / std::numbers::ln10; }},
      {"erfc", wide, [](const Call& c) { return -node("Erf", {c[0]}) + 1; }},
      {"atan2", wide, atan2},
      {"hypot", wide, hypot},
      {"lerp", wide, lerp},
      {"bitwise_and bitwise_or bitwise_xor", wide, bitwise},
      {"bitwise_not", wide,
       [](const Call& c) { return c.fact().dtype == DType::boolean ? negated(c.raw(0)) : c[0].like(-1) - c[0]; }},
      {"bitwise_left_shift bitwise_right_shift", wide, shift},
  };
  for (const Counterpart& function : plain_functions) exports.emplace_back(function.ours, direct, renamed);
  return exports;
}

}  // namespace subgrad::detail::onnx
