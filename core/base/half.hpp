#pragma once

#include <cstdint>

namespace subgrad {
namespace detail {

// These conversions select instead of branching, so that loops over them vectorise. They are forced inline because
// the per-ISA files use them, and the linker would merge copies that were compiled for different processors.

[[gnu::always_inline]] constexpr uint32_t bits_of(float value) { return __builtin_bit_cast(uint32_t, value); }
[[gnu::always_inline]] constexpr float float_of(uint32_t bits) { return __builtin_bit_cast(float, bits); }

[[gnu::always_inline]] constexpr float float16_to_float(uint16_t half) {
  const uint32_t magnitude = half & 0x7fffU;
  const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00U ? 224U << 23 : 112U << 23);
  const uint32_t subnormal = bits_of(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  const uint32_t is_subnormal = magnitude < 0x400U ? ~0U : 0U;
  return float_of((subnormal & is_subnormal) | (normal & ~is_subnormal) | (half & 0x8000U) << 16);
}

[[gnu::always_inline]] constexpr uint16_t float_to_float16(float value) {
  const uint32_t magnitude = bits_of(value) & 0x7fffffffU;
  const uint32_t normal = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
  // Floats next to 0.5 are 2^-24 apart, as float16 subnormals are, so this addition does the rounding.
  const uint32_t subnormal = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
  const uint32_t is_subnormal = magnitude < bits_of(0x1p-14F) ? ~0U : 0U;
  const uint32_t finite = (subnormal & is_subnormal) | (normal & ~is_subnormal);
  const uint32_t is_beyond = magnitude >= bits_of(0x1p16F) ? ~0U : 0U;
  const uint32_t beyond = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
  return static_cast<uint16_t>((beyond & is_beyond) | (finite & ~is_beyond) | (bits_of(value) >> 16 & 0x8000U));
}

[[gnu::always_inline]] constexpr uint16_t float_to_bfloat16(float value) {
  const uint32_t bits = bits_of(value);
  const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
  return static_cast<uint16_t>((is_nan ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}

/// Narrows towards the neighbour with an odd last bit, so that a second rounding to a half type is still correct.
[[gnu::always_inline]] constexpr float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || value != value) return nearest;
  const bool overshot = value > 0 ? nearest > value : nearest < value;
  return float_of((bits_of(nearest) - (overshot ? 1U : 0U)) | 1U);
}

}  // namespace detail

/// An IEEE binary16 value, for storage. Construction rounds to nearest even; arithmetic goes through `float`.
struct Float16 {
  uint16_t bits;

  Float16() = default;
  [[gnu::always_inline]] constexpr explicit Float16(float value) : bits(detail::float_to_float16(value)) {}
  [[gnu::always_inline]] constexpr explicit Float16(double value) : Float16(detail::round_to_odd(value)) {}
  [[gnu::always_inline]] constexpr operator float() const { return detail::float16_to_float(bits); }
};

/// The upper half of a `float`, for storage. Construction rounds to nearest even; arithmetic goes through `float`.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  [[gnu::always_inline]] constexpr explicit BFloat16(float value) : bits(detail::float_to_bfloat16(value)) {}
  [[gnu::always_inline]] constexpr explicit BFloat16(double value) : BFloat16(detail::round_to_odd(value)) {}
  [[gnu::always_inline]] constexpr operator float() const { return detail::float_of(uint32_t{bits} << 16); }
};

}  // namespace subgrad
