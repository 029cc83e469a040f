#pragma once

// The language in which nodes are translated. Each call adds a step to this thread's `Builder`, and what can be worked
// out from constants and known sizes is, so one translation serves both fixed and free shapes.

#include <subgrad/onnx/facts.hpp>

namespace subgrad::detail::onnx {

/// A value of the graph that is being built, or none.
class Value {
 public:
  Value() = default;
  explicit Value(const Facts::value_type& entry) : entry_(&entry) {}

  explicit operator bool() const { return entry_ != nullptr; }
  const std::string& key() const { return entry_->first; }
  const Fact& fact() const { return entry_->second; }
  DType dtype() const { return fact().dtype; }
  int64_t rank() const { return fact().rank(); }
  /// `axis` counted from the front.
  int64_t axis(int64_t axis) const;

  bool is_known() const { return fact().value.defined(); }
  /// Whether every element is known to be `number`.
  bool is(double number) const;
  /// The elements of a value that must be known; `what` is for the message if it is not.
  Ints known(const char* what) const;
  /// The size of an axis that must be known.
  int64_t known_size(int64_t axis, const char* what) const;

 private:
  const Facts::value_type* entry_ = nullptr;
};

using ValueList = std::vector<Value>;

/// A value, or a number that takes the dtype of the value beside it.
struct Term {
  Term(Value value) : value(value) {}
  template <class T>
  requires std::is_arithmetic_v<T> Term(T number) : number(number) {}

  Value as(DType dtype) const;

  Value value;
  Scalar number;
};

/// An attribute of a step. A value links it, and none leaves it out.
struct Setting {
  Setting(const char* name, Value value) : name(name), link(value) {}
  Setting(const char* name, const Term& term);
  template <class T>
  Setting(const char* name, const T& value) : name(name), plain(AttrRef(name, value).value()) {}

  const char* name;
  Value link;
  std::optional<AttrValue> plain;
};
using Settings = std::initializer_list<Setting>;

Value constant(const Tensor& values);
Value constant(Scalar number, DType dtype);
Value integers(const Ints& list);

ValueList call(size_t outputs, const char* op, const ValueList& inputs, Settings settings = {});
Value call(const char* op, const ValueList& inputs, Settings settings = {});
Value binary(const char* op, const Term& x, const Term& y);

Value operator+(const Term& x, const Term& y);
Value operator-(const Term& x, const Term& y);
Value operator*(const Term& x, const Term& y);
Value operator/(const Term& x, const Term& y);
Value operator<(const Term& x, const Term& y);
Value operator<=(const Term& x, const Term& y);
Value operator>(const Term& x, const Term& y);
Value operator>=(const Term& x, const Term& y);
Value operator&(Value x, Value y);
Value equal(const Term& x, const Term& y);
Value minimum(const Term& x, const Term& y);
Value maximum(const Term& x, const Term& y);
Value floor_divide(const Term& x, const Term& y);
Value where(Value condition, const Term& x, const Term& y);
Value cast(Value x, DType dtype);

/// An int64 vector of the parts, which are numbers, scalars and vectors.
Value list(const std::vector<Term>& parts);
/// The size of an axis; those of the axes from `first` to short of `last`, as in a slice; and their product.
Value size(Value x, const Term& axis);
Value sizes(Value x, int64_t first = 0, int64_t last = max_rank);
Value count(Value x, int64_t first = 0, int64_t last = max_rank);
/// 0 to short of `stop`, as int64.
Value iota(const Term& stop);
/// Element or row `index`.
Value entry(Value x, const Term& index);

Value reshape(Value x, const std::vector<Term>& sizes);
Value permute(Value x, const Ints& axes);
Value unsqueeze(Value x, int64_t axis);
/// With `count` more axes of size 1 at its end.
Value trailing(Value x, int64_t count);
Value slice(Value x, const Term& axis, const Term& start, const Term& stop);
Value take(Value x, Value indices, int64_t axis);
Value concat(const ValueList& parts, int64_t axis);

/// The axes from `first` to short of `last`.
Ints axes_between(int64_t first, int64_t last);

}  // namespace subgrad::detail::onnx
