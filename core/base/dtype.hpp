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

namespace detail {

/// In the order of promotion: a mix of two kinds has the later one.
enum class DTypeKind : uint8_t { boolean, integer, floating };

struct DTypeTraits {
  const char* name;
  DTypeKind kind;
  int8_t bytes;
  /// The binary digits of a value, without its sign.
  int8_t digits;
  bool is_signed;
  /// The largest finite value of a float.
  double largest = 0;
};

/// A row for each `DType`, in its order.
inline constexpr DTypeTraits dtype_traits[] = {
    {"bool", DTypeKind::boolean, 1, 1, false},
    {"uint8", DTypeKind::integer, 1, 8, false},
    {"int8", DTypeKind::integer, 1, 7, true},
    {"int16", DTypeKind::integer, 2, 15, true},
    {"int32", DTypeKind::integer, 4, 31, true},
    {"int64", DTypeKind::integer, 8, 63, true},
    {"float16", DTypeKind::floating, 2, 11, true, 65504},
    {"bfloat16", DTypeKind::floating, 2, 8, true, 0x1.fep127},
    {"float32", DTypeKind::floating, 4, 24, true, 0x1.fffffep127},
    {"float64", DTypeKind::floating, 8, 53, true, 0x1.fffffffffffffp1023},
};

[[gnu::always_inline]] constexpr const DTypeTraits& traits_of(DType dtype) {
  return dtype_traits[static_cast<int>(dtype)];
}

/// Whether a mix of the two may be `wide`: it is of a later kind, or holds every value of `narrow`.
constexpr bool absorbs(DType wide, DType narrow) {
  const DTypeTraits& a = traits_of(wide);
  const DTypeTraits& b = traits_of(narrow);
  if (a.kind != b.kind) return a.kind > b.kind;
  return a.digits >= b.digits && a.largest >= b.largest && (a.is_signed || !b.is_signed);
}

/// For each pair of dtypes, the smallest that absorbs both.
inline constexpr auto promotions = [] {
  std::array<std::array<DType, all_dtypes.size()>, all_dtypes.size()> table{};
  for (const DType a : all_dtypes) {
    for (const DType b : all_dtypes) {
      DType& best = table[static_cast<int>(a)][static_cast<int>(b)] = DType::float64;
      for (const DType both : all_dtypes) {
        if (absorbs(both, a) && absorbs(both, b) && absorbs(best, both)) best = both;
      }
    }
  }
  return table;
}();

}  // namespace detail

constexpr bool is_floating(DType dtype) { return detail::traits_of(dtype).kind == detail::DTypeKind::floating; }
constexpr bool is_integer(DType dtype) { return detail::traits_of(dtype).kind == detail::DTypeKind::integer; }

/// Bytes in one element.
constexpr int64_t item_size(DType dtype) { return detail::traits_of(dtype).bytes; }

/// The dtype of a result that mixes `a` and `b`, by PyTorch's rules.
constexpr DType promote(DType a, DType b) { return detail::promotions[static_cast<int>(a)][static_cast<int>(b)]; }

/// The name used in files and messages: "bool", "int32", "float32" and so on.
const char* name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);
std::ostream& operator<<(std::ostream& out, DType dtype);

namespace detail {

constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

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

/// The distance from 1 to the next float of `dtype`.
constexpr double epsilon_of(DType dtype) { return 2.0 / static_cast<double>(uint64_t{1} << traits_of(dtype).digits); }
constexpr double largest_finite(DType dtype) { return traits_of(dtype).largest; }
/// The smallest float of `dtype` that has all its digits.
constexpr double smallest_normal(DType dtype) { return 2 / (largest_finite(dtype) / (2 - epsilon_of(dtype))); }

}  // namespace detail
}  // namespace subgrad
