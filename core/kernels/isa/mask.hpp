#pragma once

#include <subgrad/core/kernels/isa/simd.hpp>

namespace subgrad::detail::kernels {
inline namespace SUBGRAD_THIS_ISA {

/// Some lanes of a vector, one bit for each. Loads and stores leave the memory of the other lanes alone, so it need not
/// exist, and another thread may own it.
template <class T>
class Mask {
 public:
  /// Whether the processor does this in one instruction.
  static constexpr bool native = this_isa == Isa::avx2 || this_isa == Isa::avx512;

  Mask() = default;
  explicit Mask(uint64_t bits) : bits_(static_cast<uint32_t>(bits & all)) {}
  /// The first `count` lanes, or all if there are no more.
  static Mask first(int64_t count) { return Mask(count < lanes<T> ? (uint64_t{1} << count) - 1 : all); }

#ifdef __AVX512F__
  /// Zeros in the other lanes.
  Batch<T> load(const T* x) const {
    return from_raw<T>(narrow ? _mm512_maskz_loadu_epi32(bits_, x) : _mm512_maskz_loadu_epi64(bits_, x));
  }
  void store(T* out, Batch<T> x) const {
    const auto words = __builtin_bit_cast(__m512i, x.data);
    narrow ? _mm512_mask_storeu_epi32(out, bits_, words) : _mm512_mask_storeu_epi64(out, bits_, words);
  }
  Batch<T> select(Batch<T> inside, Batch<T> outside) const {
    const auto a = __builtin_bit_cast(__m512i, outside.data);
    const auto b = __builtin_bit_cast(__m512i, inside.data);
    return from_raw<T>(narrow ? _mm512_mask_blend_epi32(bits_, a, b) : _mm512_mask_blend_epi64(bits_, a, b));
  }
#else
  Batch<T> load(const T* x) const { return bits_ == all ? kernels::load(x) : load_some(x); }
  void store(T* out, Batch<T> x) const { bits_ == all ? kernels::store(out, x) : store_some(out, x); }
  Batch<T> select(Batch<T> inside, Batch<T> outside) const {
    return bits_ == all ? inside : from_raw<T>(spread() ? raw(inside) : raw(outside));
  }
#endif

 private:
  static constexpr bool narrow = sizeof(T) == 4;
  static constexpr uint32_t all = (1U << lanes<T>)-1;

  /// All ones in each lane that belongs.
  auto spread() const {
    Raw<std::conditional_t<narrow, int32_t, int64_t>> bit{};
    for (int lane = 0; lane < lanes<T>; ++lane) bit[lane] = 1 << lane;
    return (bit & static_cast<int32_t>(bits_)) == bit;
  }

#if defined(__AVX2__) && !defined(__AVX512F__)
  Batch<T> load_some(const T* x) const {
    return from_raw<T>(_mm256_maskload_ps(reinterpret_cast<const float*>(x), __builtin_bit_cast(__m256i, spread())));
  }
  void store_some(T* out, Batch<T> x) const {
    _mm256_maskstore_ps(reinterpret_cast<float*>(out), __builtin_bit_cast(__m256i, spread()),
                        __builtin_bit_cast(__m256, x.data));
  }
#else
  Batch<T> load_some(const T* x) const {
    Raw<T> values{};
    for (int lane = 0; lane < lanes<T>; ++lane) {
      if ((bits_ >> lane & 1U) != 0) values[lane] = x[lane];
    }
    return from_raw<T>(values);
  }
  void store_some(T* out, Batch<T> x) const {
    for (int lane = 0; lane < lanes<T>; ++lane) {
      if ((bits_ >> lane & 1U) != 0) out[lane] = raw(x)[lane];
    }
  }
#endif

  uint32_t bits_ = all;
};

/// Calls `f(at, mask)` for each vector of a run of `count` elements. Whole vectors pay nothing for their mask.
template <class T, class F>
void each_vector(int64_t count, F f) {
  int64_t at = 0;
  for (; at + lanes<T> <= count; at += lanes<T>) f(at, Mask<T>());
  if (at < count) f(at, Mask<T>::first(count - at));
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels
