#pragma once

#include <subgrad/core/kernels/cpu/isa/simd.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

/// Whether the processor applies a `Permutation` in one instruction. Loops that are built on one are left out if not.
inline constexpr bool permutes_natively = this_isa == Isa::avx2 || this_isa == Isa::avx512;

/// A rearrangement of lanes that is known only at run time, such as one that depends on the length of a short row.
template <class T>
class Permutation {
 public:
  Permutation() = default;
  /// Lane i of a result is lane `pick(i)` of the argument, counted modulo the number of lanes.
  template <class Pick>
  explicit Permutation(Pick pick) {
    constexpr int words = sizeof(T) / 4;
    for (int word = 0; word < lanes<int32_t>; ++word) sources_[word] = pick(word / words) * words + word % words;
  }

  Batch<T> operator()(Batch<T> x) const {
#if defined(__AVX512F__)
    return from_raw<T>(
        _mm512_permutexvar_epi32(__builtin_bit_cast(__m512i, sources_), __builtin_bit_cast(__m512i, x.data)));
#elif defined(__AVX2__)
    return from_raw<T>(
        _mm256_permutevar8x32_epi32(__builtin_bit_cast(__m256i, x.data), __builtin_bit_cast(__m256i, sources_)));
#else
    const auto words = __builtin_bit_cast(Raw<int32_t>, x.data);
    Raw<int32_t> picked{};
    for (int word = 0; word < lanes<int32_t>; ++word) picked[word] = words[sources_[word] & (lanes<int32_t> - 1)];
    return from_raw<T>(picked);
#endif
  }

 private:
  Raw<int32_t> sources_{};
};

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
