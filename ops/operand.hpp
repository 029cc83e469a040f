#pragma once

#include <subgrad/core/base/scalar.hpp>
#include <subgrad/core/tensor.hpp>

#include <type_traits>

namespace subgrad {

/// A parameter that takes a tensor or a C++ number. A number never widens a tensor of its own kind:
/// float16 * 2.0 is float16 and int8 + 1 is int8, while int8 * 2.0 is float32. It only refers to a tensor; do not store
/// it.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Scalar number) : number_(number) {}
  template <class T>
  requires std::is_arithmetic_v<T> Operand(T number) : number_(number) {}

  /// Null for a number.
  const Tensor* tensor() const { return tensor_; }
  Scalar number() const { return number_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar number_;
};

}  // namespace subgrad
