#pragma once

#include <subgrad/core/base/half.hpp>

#include <array>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string_view>
#include <type_traits>

namespace subgrad {

enum class DType : uint8_t { boolean, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64 };

inline constexpr std::array all_dtypes{DType::boolean, DType::uint8,   DType::int8,     DType::int16,   DType::int32,
                                       DType::int64,   DType::float16, DType::bfloat16, DType::float32, DType::float64};

constexpr bool is_floating(DType dtype) { return dtype >= DType::float16; }
constexpr bool is_integer(DType dtype) { return dtype != DType::boolean && !is_floating(dtype); }

/// Bytes in one element.
constexpr int64_t item_size(DType dtype) {
  constexpr int8_t sizes[] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return sizes[static_cast<int>(dtype)];
}

/// The dtype of a result that mixes `a` and `b`, by PyTorch's rules.
constexpr DType promote(DType a, DType b) {
  if (a > b) return promote(b, a);
  if (a == DType::uint8 && b == DType::int8) return DType::int16;
  if (a == DType::float16 && b == DType::bfloat16) return DType::float32;
  return b;
}

/// The name used in files and messages: "bool", "int32", "float32" and so on.
const char* name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);
std::ostream& operator<<(std::ostream& out, DType dtype);

namespace detail {

template <class T>
concept HalfType = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

}  // namespace detail

/// A C++ type that a tensor can hold.
template <class T>
concept Element = std::is_same_v<T, bool> || std::is_same_v<T, uint8_t> ||
                  (std::is_integral_v<T>&& std::is_signed_v<T>) ||
                  detail::HalfType<T> || std::is_same_v<T, float> || std::is_same_v<T, double>;

/// The dtype that holds the C++ type `T`.
template <Element T>
inline constexpr DType dtype_of = std::is_same_v<T, bool>       ? DType::boolean
                                  : std::is_same_v<T, uint8_t>  ? DType::uint8
                                  : std::is_same_v<T, Float16>  ? DType::float16
                                  : std::is_same_v<T, BFloat16> ? DType::bfloat16
                                  : std::is_same_v<T, float>    ? DType::float32
                                  : std::is_same_v<T, double>   ? DType::float64
                                  : sizeof(T) == 1              ? DType::int8
                                  : sizeof(T) == 2              ? DType::int16
                                  : sizeof(T) == 4              ? DType::int32
                                                                : DType::int64;

namespace detail {

/// Calls `f` with a zero of the C++ type that `dtype` stands for: `[&]<class T>(T) { ... }`.
template <class F>
decltype(auto) visit_dtype(DType dtype, F&& f) {
  // clang-format off
  switch (dtype) {
    case DType::boolean: return f(bool{});
    case DType::uint8: return f(uint8_t{});
    case DType::int8: return f(int8_t{});
    case DType::int16: return f(int16_t{});
    case DType::int32: return f(int32_t{});
    case DType::int64: return f(int64_t{});
    case DType::float16: return f(Float16{});
    case DType::bfloat16: return f(BFloat16{});
    case DType::float32: return f(float{});
    case DType::float64: break;
  }
  // clang-format on
  return f(double{});
}

/// The dtype that kernels compute `dtype` in: float32, float64, int32 or int64.
constexpr DType compute_dtype(DType dtype) {
  return promote(dtype, is_floating(dtype) ? DType::float32 : DType::int32);
}

/// The dtype of a result that cannot be an integer, such as a quotient or a logarithm.
constexpr DType floating_dtype(DType dtype) { return is_floating(dtype) ? dtype : DType::float32; }

}  // namespace detail
}  // namespace subgrad
