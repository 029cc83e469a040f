#pragma once

// Loads and stores of part of a vector.

#include <subgrad/core/kernels/cpu/isa/simd.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

/// Some lanes of a vector, one bit for each. Loads and stores leave the memory of the other lanes alone, so it need not
/// exist, and another thread may own it.
template <class T>
class Mask {
  using Bits = std::conditional_t<(lanes<T> > 32), uint64_t, uint32_t>;

 public:
  /// Whether the processor does this in one instruction.
  static constexpr bool native = this_isa == Isa::avx2 || this_isa == Isa::avx512;

  Mask() = default;
  explicit Mask(uint64_t bits) : bits_(static_cast<Bits>(bits & all)) {}
  /// The first `count` lanes, or all if there are no more.
  static Mask first(int64_t count) { return Mask(count < lanes<T> ? (uint64_t{1} << count) - 1 : all); }

#ifdef __AVX512F__
  /// Zeros in the other lanes.
  Batch<T> load(const T* x) const {
    if constexpr (sizeof(T) == 1) return from_raw<T>(_mm512_maskz_loadu_epi8(bits_, x));
    return from_raw<T>(narrow ? _mm512_maskz_loadu_epi32(bits_, x) : _mm512_maskz_loadu_epi64(bits_, x));
  }
  void store(T* out, Batch<T> x) const {
    const auto words = __builtin_bit_cast(__m512i, x.data);
    if constexpr (sizeof(T) == 1) return _mm512_mask_storeu_epi8(out, bits_, words);
    narrow ? _mm512_mask_storeu_epi32(out, bits_, words) : _mm512_mask_storeu_epi64(out, bits_, words);
  }
  Batch<T> select(Batch<T> inside, Batch<T> outside) const {
    static_assert(sizeof(T) >= 4);
    const auto a = __builtin_bit_cast(__m512i, outside.data);
    const auto b = __builtin_bit_cast(__m512i, inside.data);
    return from_raw<T>(narrow ? _mm512_mask_blend_epi32(bits_, a, b) : _mm512_mask_blend_epi64(bits_, a, b));
  }
#else
  Batch<T> load(const T* x) const { return bits_ == all ? cpu::load(x) : load_some(x); }
  void store(T* out, Batch<T> x) const { bits_ == all ? cpu::store(out, x) : store_some(out, x); }
  Batch<T> select(Batch<T> inside, Batch<T> outside) const {
    return bits_ == all ? inside : from_raw<T>(spread() ? raw(inside) : raw(outside));
  }
#endif

 private:
  static constexpr bool narrow = sizeof(T) == 4;
  static constexpr Bits all = ~uint64_t{0} >> (64 - lanes<T>);

  /// All ones in each lane that belongs.
  auto spread() const {
    Raw<std::conditional_t<narrow, int32_t, int64_t>> bit{};
    for (int lane = 0; lane < lanes<T>; ++lane) bit[lane] = 1 << lane;
    return (bit & static_cast<int32_t>(bits_)) == bit;
  }

  Batch<T> load_some(const T* x) const {
#ifdef __AVX2__
    if constexpr (sizeof(T) >= 4) {
      return from_raw<T>(_mm256_maskload_ps(reinterpret_cast<const float*>(x), __builtin_bit_cast(__m256i, spread())));
    }
#endif
    return load_each(x, bits_);
  }
  void store_some(T* out, Batch<T> x) const {
#ifdef __AVX2__
    if constexpr (sizeof(T) >= 4) {
      return _mm256_maskstore_ps(reinterpret_cast<float*>(out), __builtin_bit_cast(__m256i, spread()),
                                 __builtin_bit_cast(__m256, x.data));
    }
#endif
    store_each(out, x, bits_);
  }

  // As bytes, since a kernel that only moves elements may see floats as integers.
  [[gnu::noinline]] static Batch<T> load_each(const T* x, Bits bits) {
    T values[lanes<T>] = {};
    for (; bits != 0; bits &= bits - 1) std::memcpy(values + __builtin_ctz(bits), x + __builtin_ctz(bits), sizeof(T));
    return cpu::load(values);
  }
  [[gnu::noinline]] static void store_each(T* out, Batch<T> x, Bits bits) {
    T values[lanes<T>];
    cpu::store(values, x);
    for (; bits != 0; bits &= bits - 1) std::memcpy(out + __builtin_ctz(bits), values + __builtin_ctz(bits), sizeof(T));
  }

  Bits bits_ = all;
};

/// `count` elements, placed from lane `first` on, with zeros around them.
template <class T>
Batch<T> load_partial(const T* x, int64_t count, int64_t first = 0) {
  return Mask<T>(((uint64_t{1} << count) - 1) << first).load(x - first);
}
/// Stores `count` lanes, from lane `first` on.
template <class T>
void store_partial(T* out, Batch<T> x, int64_t count, int64_t first = 0) {
  Mask<T>(((uint64_t{1} << count) - 1) << first).store(out - first, x);
}

// The tail of a row is cheapest as a whole vector that reaches into the next row. These two do that, short of `end`.
// The caller ignores the lanes that it read in excess, and goes on to overwrite those that it wrote.
template <class T>
Batch<T> load_before(const T* x, const T* end) {
  return end - x >= lanes<T> ? load(x) : load_partial(x, end - x);
}
template <class T>
void store_before(T* out, Batch<T> x, const T* end) {
  end - out >= lanes<T> ? store(out, x) : store_partial(out, x, end - out);
}

/// Calls `f(at, mask)` for each vector of a run of `count` elements. Whole vectors pay nothing for their mask.
template <class T, class F>
void each_vector(int64_t count, F f) {
  int64_t at = 0;
  for (; at + lanes<T> <= count; at += lanes<T>) f(at, Mask<T>());
  if (at < count) f(at, Mask<T>::first(count - at));
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
