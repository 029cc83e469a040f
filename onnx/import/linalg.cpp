// Einsum, determinants and Fourier transforms. ONNX keeps the parts of a complex number in a last axis of size 2.

#include <subgrad/onnx/import/node.hpp>

namespace subgrad::detail::onnx {
namespace {

/// The real part, and the imaginary one if there is one.
ValueList parts_of(Value x) {
  const int64_t count = x.known_size(-1, "the number of parts of a complex number");
  if (count != 1 && count != 2) fail<IoError>("the last axis must have size 1 or 2, not ", count);
  ValueList parts;
  for (int64_t i = 0; i < count; ++i) parts.push_back(call("squeeze", {slice(x, -1, i, i + 1)}, {{"axes", Ints{-1}}}));
  return parts;
}

Value transformed(const ValueList& parts, Value axis, Value length, bool inverse, bool onesided) {
  if (onesided && !inverse && parts.size() > 1) fail<IoError>("a one-sided transform needs a real input");
  const char* const op = onesided ? (inverse ? "irfft" : "rfft") : (inverse ? "ifft" : "fft");
  const ValueList y = call(onesided && inverse ? 1 : 2, op, parts, {{"axes", axis}, {"lengths", length}});
  return call("stack", y, {{"axis", -1}});
}

Value dft(const Node& n) {
  const Value axis = n.optional(2) ? n[2] : constant(n.integer("axis", n.opset < 20 ? 1 : -2), DType::int64);
  return transformed(parts_of(n[0]), where(axis < 0, axis + 1, axis), n.optional(1), n.flag("inverse"),
                     n.flag("onesided"));
}

/// Its frames come before its frequencies, and its signal may be complex.
Value stft(const Node& n) {
  const Value window = n.optional(2);
  const auto scalar = [](Value x) { return cast(reshape(x, {}), DType::int64); };
  const Value length = n.optional(3) ? scalar(n[3]) : size(window ? window : n[0], window ? 0 : 1);
  const Value hop = scalar(n[1]);
  const Value places = unsqueeze(iota(floor_divide(size(n[0], 1) - length, hop) + 1) * hop, 1) + iota(length);
  ValueList frames = parts_of(n[0]);
  for (Value& part : frames) part = window ? take(part, places, 1) * window : take(part, places, 1);
  return transformed(frames, integers({-1}), {}, false, n.flag("onesided", true));
}

}  // namespace

Translations linalg_translations() {
  return {
      {"Einsum",
       [](const Node& n) {
         return call("einsum", n.all(), {{"equation", n.get<std::string>("equation")}});
       }},
      {"Det", [](const Node& n) { return call("det", {n[0]}); }},
      {"DFT", dft, {.first_setting = 1}},
      {"STFT", stft, {.widens = true, .first_setting = 1}},
  };
}

}  // namespace subgrad::detail::onnx
