#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/onnx/import/builder.hpp>
#include <subgrad/onnx/model.hpp>

#include <algorithm>

namespace subgrad::detail::onnx {
namespace {

DType dtype_beside(const Term& x, const Term& y) {
  return x.value ? x.value.dtype() : y.value ? y.value.dtype() : x.number.dtype();
}

bool is_number(const Term& term, double number) { return !term.value && term.number.as<double>() == number; }

}  // namespace

int64_t Value::axis(int64_t axis) const { return static_cast<int64_t>(checked_axis(axis, Shape::filled(rank(), 1))); }

bool Value::is(double number) const {
  return is_known() && std::ranges::all_of(fact().value.to_vector<double>(), [&](double x) { return x == number; });
}

Ints Value::known(const char* what) const {
  if (!is_known()) unsupported("with ", what, " that only a run can tell");
  return fact().value.to_vector<int64_t>();
}

int64_t Value::known_size(int64_t axis, const char* what) const {
  if (fact().size(axis) == any_size) unsupported("with ", what, " that only a run can tell");
  return fact().size(axis);
}

Value Term::as(DType dtype) const { return value ? value : constant(number, dtype); }

Setting::Setting(const char* name, const Term& term)
    : name(name), link(term.value), plain(term.value ? std::nullopt : AttrRef(name, term.number).value()) {}

Value constant(const Tensor& values) { return Builder::current().add_constant(values); }
Value constant(Scalar number, DType dtype) { return constant(filled({}, number, dtype)); }
Value integers(const Ints& list) { return constant(tensor(list.to_vector())); }

ValueList call(size_t outputs, const char* op, const ValueList& inputs, Settings settings) {
  Step step{op, {}, {}};
  for (const Value input : inputs) step.inputs.push_back(input ? input.key() : "");
  while (!step.inputs.empty() && step.inputs.back().empty()) step.inputs.pop_back();
  for (const Setting& setting : settings) {
    if (setting.link) step.linked_attrs.push_back({setting.name, setting.link.key()});
    if (setting.plain) step.attrs.set(setting.name, *setting.plain);
  }
  return Builder::current().add_step(std::move(step), outputs);
}

Value call(const char* op, const ValueList& inputs, Settings settings) { return call(1, op, inputs, settings)[0]; }

Value binary(const char* op, const Term& x, const Term& y) {
  return call(op, {x.as(dtype_beside(x, y)), y.as(dtype_beside(x, y))});
}

Value operator+(const Term& x, const Term& y) { return x.value && is_number(y, 0) ? x.value : binary("add", x, y); }
Value operator-(const Term& x, const Term& y) { return x.value && is_number(y, 0) ? x.value : binary("sub", x, y); }
Value operator*(const Term& x, const Term& y) { return x.value && is_number(y, 1) ? x.value : binary("mul", x, y); }
Value operator/(const Term& x, const Term& y) { return binary("div", x, y); }
Value operator<(const Term& x, const Term& y) { return binary("less", x, y); }
Value operator<=(const Term& x, const Term& y) { return binary("less_equal", x, y); }
Value operator>(const Term& x, const Term& y) { return binary("greater", x, y); }
Value operator>=(const Term& x, const Term& y) { return binary("greater_equal", x, y); }
Value operator&(Value x, Value y) { return binary("logical_and", x, y); }
Value equal(const Term& x, const Term& y) { return binary("equal", x, y); }
Value minimum(const Term& x, const Term& y) { return binary("minimum", x, y); }
Value maximum(const Term& x, const Term& y) { return binary("maximum", x, y); }
Value floor_divide(const Term& x, const Term& y) { return binary("floor_divide", x, y); }

Value where(Value condition, const Term& x, const Term& y) {
  return call("where", {condition, x.as(dtype_beside(x, y)), y.as(dtype_beside(x, y))});
}

Value cast(Value x, DType dtype) { return x.dtype() == dtype ? x : call("cast", {x}, {{"dtype", dtype}}); }

Value list(const std::vector<Term>& parts) {
  ValueList vectors;
  for (const Term& part : parts) {
    const Value value = cast(part.as(DType::int64), DType::int64);
    vectors.push_back(value.fact().shape == Shape{} ? unsqueeze(value, 0) : value);
  }
  return vectors.empty() ? integers({}) : concat(vectors, 0);
}

Value size(Value x, const Term& axis) {
  const Value index = axis.as(DType::int64);
  if (index.is_known() && x.fact().shape) x.axis(index.fact().value.item<int64_t>());  // for its message
  return take(sizes(x), index, 0);
}

Value sizes(Value x, int64_t first, int64_t last) {
  const Value whole = Builder::current().shape_of(x);
  return first == 0 && last >= max_rank ? whole : slice(whole, 0, first, last);
}

Value count(Value x, int64_t first, int64_t last) { return call("prod", {sizes(x, first, last)}); }
Value iota(const Term& stop) { return call("arange", {}, {{"stop", stop}, {"dtype", DType::int64}}); }
Value entry(Value x, const Term& index) { return take(x, index.as(DType::int64), 0); }

Value reshape(Value x, const std::vector<Term>& sizes) { return call("reshape", {x}, {{"shape", list(sizes)}}); }
Value permute(Value x, const Ints& axes) { return call("permute", {x}, {{"axes", axes}}); }
Value unsqueeze(Value x, int64_t axis) { return call("unsqueeze", {x}, {{"axis", axis}}); }

Value trailing(Value x, int64_t count) {
  for (int64_t i = 0; i < count; ++i) x = unsqueeze(x, -1);
  return x;
}

Value slice(Value x, const Term& axis, const Term& start, const Term& stop) {
  return call("slice", {x}, {{"axis", axis}, {"start", start}, {"stop", stop}});
}

Value take(Value x, Value indices, int64_t axis) { return call("take", {x, indices}, {{"axis", axis}}); }

Value concat(const ValueList& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : call("concat", parts, {{"axis", axis}});
}

Ints axes_between(int64_t first, int64_t last) {
  Ints axes;
  for (int64_t axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace subgrad::detail::onnx
