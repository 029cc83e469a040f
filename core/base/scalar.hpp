#pragma once

#include <subgrad/core/base/convert.hpp>
#include <subgrad/core/base/dtype.hpp>

#include <cstdint>
#include <type_traits>

namespace subgrad {

/// A C++ number of any type, kept exactly. It has a kind (bool, integer or floating) but no width of its own.
class Scalar {
 public:
  constexpr Scalar() = default;

  template <class T>
  requires std::is_integral_v<T>
  constexpr Scalar(T value)
      : dtype_(std::is_same_v<T, bool> ? DType::boolean : DType::int64), integer_(static_cast<int64_t>(value)) {}

  template <class T>
  requires std::is_floating_point_v<T> || detail::HalfType<T>
  constexpr Scalar(T value) : dtype_(DType::float64), real_(static_cast<double>(value)) {}

  /// The widest dtype of its kind: boolean, int64 or float64.
  constexpr DType dtype() const { return dtype_; }

  /// The value as a `T`, converted as `cast` would.
  template <Element T>
  constexpr T as() const {
    return is_floating(dtype_) ? detail::convert<T>(real_) : detail::convert<T>(integer_);
  }

  /// Whether `dtype` holds the value: exactly for bool and integers, while floats may round.
  bool fits(DType dtype) const;

 private:
  DType dtype_ = DType::int64;
  int64_t integer_ = 0;
  double real_ = 0;
};

std::ostream& operator<<(std::ostream& out, const Scalar& value);

}  // namespace subgrad
