#pragma once

#include <cstdint>

namespace subgrad::detail {

/// What SplitMix64 adds to its state for each number.
inline constexpr uint64_t split_mix_step = 0x9E3779B97F4A7C15;

/// The finaliser of SplitMix64: a bijection in which each bit of the input flips half of the output's.
constexpr uint64_t scrambled(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

}  // namespace subgrad::detail
