#pragma once

// What the translation of an ONNX op is given, and the lists of those translations.

#include <subgrad/onnx/import/value.hpp>
#include <subgrad/onnx/model.hpp>

namespace subgrad::detail::onnx {

/// A missing input or attribute, or an attribute of another type, is an `IoError`.
struct Node {
  const NodeDef& def;
  int64_t opset;
  ValueList inputs;

  bool is(std::string_view op) const { return def.op == op; }
  Value operator[](size_t input) const;
  Value optional(size_t input) const { return input < inputs.size() ? inputs[input] : Value(); }
  /// All inputs, of which there must be one, and none may be left out.
  const ValueList& all() const;
  bool wants(size_t output) const { return output < def.outputs.size() && !def.outputs[output].empty(); }

  bool has(const char* name) const { return def.attrs.contains(name); }
  template <class T>
  const T& get(const char* name) const {
    const T* value = std::get_if<T>(&attribute(name));
    if (value == nullptr) fail<IoError>("the attribute \"", name, "\" has the wrong type");
    return *value;
  }
  int64_t integer(const char* name, int64_t fallback) const { return has(name) ? get<int64_t>(name) : fallback; }
  bool flag(const char* name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  double real(const char* name, double fallback) const { return has(name) ? get<double>(name) : fallback; }
  /// One of the space-separated `choices`; the first by default.
  std::string choice(const char* name, std::string_view choices) const;
  DType dtype(const char* name, DType fallback) const {
    return has(name) ? dtype_of_code(get<int64_t>(name)) : fallback;
  }
  /// A count of at least 1 that is small enough for any arithmetic.
  int64_t positive(const char* name) const;

  /// A list that was an attribute until opset `since`, and is an input from then on. None if it is left out.
  Value moved(const char* name, int64_t since, size_t input) const;
  Value required(const char* name, int64_t since, size_t input) const;

 private:
  const Attribute& attribute(const char* name) const;
};

struct Traits {
  /// Half inputs become float32 and the floating results are cast back, so that several steps round only once.
  bool widens = false;
  /// The inputs from this one on are settings or statistics. An initializer that feeds only such is not trained.
  size_t first_setting = SIZE_MAX;
};
inline constexpr Traits widens{.widens = true};

struct Translation {
  Translation(const char* ops, Value (*one)(const Node&), Traits traits = {}) : ops(ops), one(one), traits(traits) {}
  Translation(const char* ops, ValueList (*many)(const Node&), Traits traits = {})
      : ops(ops), many(many), traits(traits) {}

  /// Space-separated.
  const char* ops;
  Value (*one)(const Node&) = nullptr;
  ValueList (*many)(const Node&) = nullptr;
  Traits traits;
};
using Translations = std::vector<Translation>;

/// ONNX defines Softmax as a function of other ops, which in float16 says where it rounds.
Value softmax(Value x, int64_t axis);

Translations math_translations();
Translations reduction_translations();
Translations shape_translations();
Translations index_translations();
Translations creation_translations();
Translations window_translations();
Translations resize_translations();
Translations layer_translations();
Translations sequence_translations();
Translations linalg_translations();

}  // namespace subgrad::detail::onnx
