#pragma once

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/scalar.hpp>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

namespace subgrad {

/// The value of an op's attribute. Dtypes and other choices are held by name.
using AttrValue = std::variant<bool, int64_t, double, Ints, std::string>;

/// An attribute as an op states it: a name and a reference to the value. It costs nothing unless someone is watching.
class AttrRef {
 public:
  template <class T>
  AttrRef(const char* name, const T& value)
      : name_(name), value_(&value), read_([](const void* held) { return to_value(*static_cast<const T*>(held)); }) {}
  /// For a braced list: `{"axes", {0, 1}}`.
  AttrRef(const char* name, const Ints& value) : AttrRef(name, value, 0) {}

  const char* name() const { return name_; }
  /// Nothing for `all_axes` and for an empty optional, which a file expresses by leaving the attribute out.
  std::optional<AttrValue> value() const { return read_(value_); }

 private:
  using Value = std::optional<AttrValue>;

  AttrRef(const char* name, const Ints& value, int /*list*/)
      : name_(name), value_(&value), read_([](const void* held) { return Value(*static_cast<const Ints*>(held)); }) {}

  static Value to_value(const Axes& axes) { return axes.all() ? Value() : Value(axes.list()); }
  static Value to_value(const Scalar& number) {
    return is_floating(number.dtype()) ? Value(number.as<double>()) : Value(number.as<int64_t>());
  }
  template <class T>
  static Value to_value(const std::optional<T>& value) {
    return value ? to_value(*value) : Value();
  }
  template <class T>
  static Value to_value(const T& value) {
    if constexpr (std::is_enum_v<T>) {
      return std::string(name_of(value));
    } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return static_cast<int64_t>(value);
    } else {
      return AttrValue(value);
    }
  }

  const char* name_;
  const void* value_;
  Value (*read_)(const void*);
};

/// The attributes of one call of an op, by name, in the order given: `{{"axis", 1}, {"ties", Ties::first}}`.
class Attrs {
 public:
  struct Entry {
    std::string name;
    AttrValue value;
  };

  Attrs();
  Attrs(std::initializer_list<AttrRef> attrs);
  Attrs(const Attrs& other);
  Attrs(Attrs&& other) noexcept;
  Attrs& operator=(const Attrs& other);
  Attrs& operator=(Attrs&& other) noexcept;
  ~Attrs();

  /// Adds or replaces an attribute.
  void set(std::string_view name, AttrValue value);
  /// Null if there is none of that name.
  const AttrValue* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }

  // A missing attribute, or one of another kind, is a `ValueError`.
  bool flag(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  /// An integer or a float.
  Scalar number(std::string_view name) const;
  double real(std::string_view name) const { return number(name).as<double>(); }
  /// A list; one integer is a list of one.
  Ints integers(std::string_view name) const;
  const std::string& word(std::string_view name) const;

  // These may be absent.
  std::optional<int64_t> optional_integer(std::string_view name) const;
  std::optional<DType> optional_dtype(std::string_view name = "dtype") const;
  Axes axes(std::string_view name = "axes") const;

  const Entry* begin() const { return entries_.data(); }
  const Entry* end() const { return entries_.data() + entries_.size(); }
  bool empty() const { return entries_.empty(); }

 private:
  std::vector<Entry> entries_;
};

/// As it would stand in a file, without quotes: `true`, `2`, `0.5`, `[0, 1]`, `split`.
std::string to_string(const AttrValue& value);

}  // namespace subgrad
