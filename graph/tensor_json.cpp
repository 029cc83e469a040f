#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/digits.hpp>
#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/tensor_files.hpp>
#include <subgrad/graph/tensor_json.hpp>

#include <cmath>

namespace subgrad::detail {
namespace {

/// The length of the first list at each depth.
Shape nesting_of(JsonValue json) {
  Shape lengths;
  for (; json.is_list(); json = json[0]) {
    lengths.push_back(static_cast<int64_t>(json.size()));
    if (json.size() == 0) break;
  }
  return lengths;
}

void for_each_element(JsonValue json, const Shape& nesting, size_t depth, FunctionRef<void(JsonValue)> visit) {
  if (depth == nesting.size()) {
    if (json.is_list()) json.fail("the list is ragged: expected a number like the first at this depth, found a list");
    return visit(json);
  }
  const auto length = static_cast<size_t>(nesting[depth]);
  if (!json.is_list() || json.size() != length) {
    json.fail("the list is ragged: expected a list of ", length, " like the first at this depth, found ",
              json.is_list() ? text("a list of ", json.size()) : json.describe());
  }
  for (size_t i = 0; i < length; ++i) for_each_element(json[i], nesting, depth + 1, visit);
}

bool rounds_to_infinity(Scalar value, DType dtype) {
  return std::isfinite(value.as<double>()) &&
         visit_dtype(dtype, [&]<class T>(T) { return std::isinf(convert<double>(value.as<T>())); });
}

Scalar read_element(JsonValue json, std::optional<DType> dtype) {
  if (json.is_flag()) {
    if (dtype && *dtype != DType::boolean) {
      json.fail(*dtype, " cannot hold ", json.describe(), R"(; a bool tensor is {"dtype": "bool", "data": ...})");
    }
    return json.flag();
  }
  const Scalar value = json.number();
  if (dtype && (is_floating(*dtype) ? rounds_to_infinity(value, *dtype) : !json.is_integer() || !value.fits(*dtype))) {
    json.fail(*dtype, " cannot hold ", json.describe());
  }
  return value;
}

int64_t checked_numel(JsonValue json, const Shape& shape) {
  int64_t count = 0;
  try {
    count = numel(shape);
  } catch (const ShapeError& error) {
    json.fail(error.what());
  }
  if (const Budget* budget = Budget::current; budget && count > budget->limits().elements.most) {
    json.fail("a tensor of shape ", shape, " is above ", budget->limits().elements);
  }
  return count;
}

/// A reader rounds twice, to float64 and then to float32, which takes a rare shortest text to the next float.
std::string float_text(float value) {
  std::string digits = digits_of(value);
  return static_cast<float>(number_in<double>(digits).value_or(0)) == value ? digits : digits_of(double{value});
}

}  // namespace

DType read_dtype(JsonValue json) {
  const std::optional<DType> dtype = dtype_named(json.string());
  if (dtype) return *dtype;
  Names names;
  for (const DType known : all_dtypes) names.emplace_back(name_of(known));
  json.fail_unknown("dtype", json.string(), names);
}

TensorLiteral::TensorLiteral(JsonValue json, std::optional<DType> implied, TensorFiles* files)
    : data_(json), dtype_(implied) {
  if (json.is_object() && json.find("file")) {
    refer(files);
    return;
  }
  std::optional<JsonValue> shape;
  if (json.is_object()) {
    json.allow_keys({"dtype", "shape", "data", "file"});
    if (const std::optional<JsonValue> dtype = json.find("dtype")) dtype_ = read_dtype(*dtype);
    shape = json.find("shape");
    data_ = json.at("data");
  }
  nesting_ = nesting_of(data_);
  shape_ = shape ? shape->integers() : nesting_;
  for_each_element(data_, nesting_, 0, [&](JsonValue element) { read_element(element, dtype_); });
  const int64_t count = checked_numel(shape.value_or(json), shape_);
  if (nesting_.empty() || nesting_ == shape_) return;
  if (nesting_.size() > 1) data_.fail("the lists have shape ", nesting_, ", but \"shape\" is ", shape_);
  if (nesting_[0] != count) data_.fail("shape ", shape_, " needs ", count, " values, found ", nesting_[0]);
}

void TensorLiteral::refer(TensorFiles* files) {
  if (files == nullptr) data_.fail("text in memory has no folder in which to find a tensor file; give its \"data\"");
  file_ = std::make_shared<FileTensor>(files->find(data_));
  dtype_ = file_->stored.dtype;
  shape_ = file_->stored.shape;
  checked_numel(data_, shape_);
}

std::string TensorLiteral::file_path() const { return file_ ? file_->path : ""; }

Tensor TensorLiteral::build(DType implied) const {
  if (file_) return file_->read();
  const DType dtype = dtype_.value_or(implied);
  if (nesting_.empty()) return filled(shape_, read_element(data_, dtype), dtype, Device());
  Tensor result = uninitialized(shape_, dtype, Device());
  visit_dtype(dtype, [&]<class T>(T) {
    T* next = reinterpret_cast<T*>(body_of(result).data);
    for_each_element(data_, nesting_, 0, [&](JsonValue element) { *next++ = read_element(element, dtype).as<T>(); });
  });
  return result;
}

std::string element_text(Scalar value, DType dtype) {
  if (dtype == DType::boolean) return value.as<bool>() ? "true" : "false";
  if (is_integer(dtype)) return std::to_string(value.as<int64_t>());
  const auto real = value.as<double>();
  if (std::isnan(real)) return "nan";
  if (real == 0 && std::signbit(real)) return "-0.0";  // most JSON readers take -0 for the integer 0
  return dtype == DType::float64 ? digits_of(real) : float_text(value.as<float>());
}

std::string tensor_to_json(const Tensor& x) {
  std::string json = text(R"({"dtype": ")", x.dtype(), R"(", "shape": )", x.shape(), R"(, "data": [)");
  const Tensor values = dense(on_host(x), x.dtype());
  visit_dtype(x.dtype(), [&]<class T>(T) {
    const T* data = values.data<T>();
    for (int64_t i = 0; i < values.numel(); ++i) {
      const std::string element = element_text(data[i], x.dtype());
      if (i > 0) json += ", ";
      json += std::isfinite(convert<double>(data[i])) ? element : json_string(element);
    }
  });
  return json + "]}";
}

}  // namespace subgrad::detail
