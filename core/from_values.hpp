#pragma once

#include <subgrad/core/tensor.hpp>

#include <initializer_list>
#include <span>
#include <vector>

namespace subgrad {
namespace detail {

/// A copy of `count` row-major values. A count that does not fill `shape` is a `ShapeError`.
Tensor tensor_from(const void* values, size_t count, DType dtype, const Shape& shape);
/// Notes the length of a list at `depth`, or throws if another list there had a different one.
void note_list_size(Shape& shape, size_t depth, size_t size);

/// `std::vector<bool>` has no array to point at.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class T, class Nested>
void flatten(const Nested& nested, size_t depth, Shape& shape, std::vector<Stored<T>>& values) {
  if constexpr (Element<Nested>) {
    values.push_back(nested);
  } else {
    note_list_size(shape, depth, nested.size());
    for (const auto& part : nested) flatten<T>(part, depth + 1, shape, values);
  }
}

template <class T, class Nested>
Tensor tensor_from_nested(const Nested& nested) {
  Shape shape;
  std::vector<Stored<T>> values;
  flatten<T>(nested, 0, shape, values);
  return tensor_from(values.data(), values.size(), dtype_of<T>, shape);
}

}  // namespace detail

/// A scalar tensor. Here and below the values are copied, and the dtype follows the C++ type.
template <Element T>
Tensor tensor(T value) {
  return detail::tensor_from(&value, 1, dtype_of<T>, {});
}

/// Flat row-major values and the shape that they fill.
template <Element T>
Tensor tensor(std::span<const T> values, const Shape& shape) {
  return detail::tensor_from(values.data(), values.size(), dtype_of<T>, shape);
}
template <Element T>
Tensor tensor(std::initializer_list<T> values, const Shape& shape) {
  return tensor(std::span<const T>(values.begin(), values.size()), shape);
}
template <Element T>
Tensor tensor(const std::vector<T>& values, const Shape& shape) {
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<uint8_t> bytes(values.begin(), values.end());
    return detail::tensor_from(bytes.data(), bytes.size(), DType::boolean, shape);
  } else {
    return tensor(std::span(values), shape);
  }
}
template <Element T>
Tensor tensor(const std::vector<T>& values) {
  return tensor(values, {static_cast<int64_t>(values.size())});
}

/// Nested lists, up to five deep. A ragged list is a `ShapeError`.
template <Element T>
Tensor tensor(std::initializer_list<T> values) {
  return detail::tensor_from_nested<T>(values);
}
template <Element T>
Tensor tensor(std::initializer_list<std::initializer_list<T>> values) {
  return detail::tensor_from_nested<T>(values);
}
template <Element T>
Tensor tensor(std::initializer_list<std::initializer_list<std::initializer_list<T>>> values) {
  return detail::tensor_from_nested<T>(values);
}
template <Element T>
Tensor tensor(std::initializer_list<std::initializer_list<std::initializer_list<std::initializer_list<T>>>> values) {
  return detail::tensor_from_nested<T>(values);
}
template <Element T>
Tensor tensor(
    std::initializer_list<std::initializer_list<std::initializer_list<std::initializer_list<std::initializer_list<T>>>>>
        values) {
  return detail::tensor_from_nested<T>(values);
}

}  // namespace subgrad
