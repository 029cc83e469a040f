#pragma once

// Vectors that lie in memory as a half type.

#include <subgrad/core/kernels/cpu/isa/simd.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

/// The type that elements of `Stored` are computed in.
template <class Stored>
using Computed = std::conditional_t<HalfType<Stored>, float, Stored>;

template <class Stored>
Batch<Computed<Stored>> load_widened(const Stored* x) {
  if constexpr (!HalfType<Stored>) {
    return load(x);
  } else {
    Raw<uint16_t, lanes<float>> bits;
    std::memcpy(&bits, x, sizeof(bits));
    constexpr bool is_brain = std::is_same_v<Stored, BFloat16>;
#if defined(__AVX512F__)
    const auto packed = __builtin_bit_cast(__m256i, bits);
    return is_brain ? from_raw<float>(_mm512_slli_epi32(_mm512_cvtepu16_epi32(packed), 16))
                    : from_raw<float>(_mm512_cvtph_ps(packed));
#elif defined(__AVX2__)
    const auto packed = __builtin_bit_cast(__m128i, bits);
    return is_brain ? from_raw<float>(_mm256_slli_epi32(_mm256_cvtepu16_epi32(packed), 16))
                    : from_raw<float>(_mm256_cvtph_ps(packed));
#else
    if (is_brain) return from_raw<float>(__builtin_convertvector(bits, Raw<uint32_t, lanes<float>>) << 16U);
    return load_as<float>(x);
#endif
  }
}

// The two elements of each lane, for lanes that hold a pair of bfloat16.
inline Batch<float> first_of_pairs(Batch<float> pairs) {
  return from_raw<float>(__builtin_bit_cast(Raw<uint32_t, lanes<float>>, raw(pairs)) << 16U);
}
inline Batch<float> second_of_pairs(Batch<float> pairs) {
  return from_raw<float>(__builtin_bit_cast(Raw<uint32_t, lanes<float>>, raw(pairs)) & 0xffff0000U);
}

/// Rounds as the constructor of `BFloat16` does. It is not for `Float16`.
template <class Stored>
void store_narrowed(Stored* out, Batch<Computed<Stored>> x) {
  if constexpr (std::is_same_v<Stored, BFloat16>) {
    const auto bits = __builtin_bit_cast(Raw<uint32_t, lanes<float>>, raw(x));
    const auto rounded = raw(x) != raw(x) ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16U & 1U);
    const auto narrow = __builtin_convertvector(rounded >> 16U, Raw<uint16_t, lanes<float>>);
    std::memcpy(static_cast<void*>(out), &narrow, sizeof(narrow));
  } else {
    store(out, x);
  }
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
