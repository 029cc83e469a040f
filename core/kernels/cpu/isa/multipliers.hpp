#pragma once

// Each `Multiplier` as a type: the `Word` of its sums, how `b` is `Stored`, and sums + a * b on vectors of words.
//
// The instructions beyond our AVX-512 are written in assembly. Intrinsics would need the whole loop to be compiled for
// them, and GCC's for AMX do not say which memory they touch.

#include <subgrad/core/kernels/cpu/isa/half.hpp>
#include <subgrad/core/kernels/cpu/linalg/amx_gemm.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

template <class B>
struct Floats {
  using Word = Computed<B>;
  using Stored = B;
  static Batch<Word> add_products(Batch<Word> sums, Batch<Word> a, Batch<Word> b) { return mul_add(a, b, sums); }
};

struct Int16Pairs {
  using Word = int32_t;
  using Stored = Word;
  static Batch<Word> add_products(Batch<Word> sums, Batch<Word> a, Batch<Word> b) {
#if defined(__AVX512F__)
    return sums + Batch<Word>(_mm512_madd_epi16(a, b));
#elif defined(__AVX2__)
    return sums + Batch<Word>(_mm256_madd_epi16(a, b));
#elif defined(__SSE2__)
    return sums + Batch<Word>(_mm_madd_epi16(a, b));
#else
    const int16x8_t x = vreinterpretq_s16_s32(a);
    const int16x8_t y = vreinterpretq_s16_s32(b);
    return sums + Batch<Word>(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
#endif
  }
};

#ifdef __AVX512F__

struct VnniPairs : Int16Pairs {
  static Batch<Word> add_products(Batch<Word> sums, Batch<Word> a, Batch<Word> b) {
    __m512i total = sums;
    asm("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(a.data), "v"(b.data));
    return total;
  }
};

struct BFloat16Pairs : Floats<float> {
  static Batch<float> add_products(Batch<float> sums, Batch<float> a, Batch<float> b) {
    __m512 total = sums;
    asm("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(a.data), "v"(b.data));
    return total;
  }
};

/// While it lives, this thread has all eight tiles at their full size. Pitches are in words.
class Amx {
 public:
  Amx() { asm volatile("ldtilecfg %0" : : "m"(config)); }
  Amx(const Amx&) = delete;
  ~Amx() { asm volatile("tilerelease"); }

  template <int Tile>
  void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
  }
  template <int Tile>
  void load(const float* x, int64_t pitch) {
    asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(x), "r"(pitch), "i"(Tile) : "memory");
  }
  template <int Tile>
  void store(float* out, int64_t pitch) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(out), "r"(pitch), "i"(Tile) : "memory");
  }
  template <int Sums, int A, int B>
  void multiply() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
  }

 private:
  struct alignas(64) Config {
    uint8_t palette;
    uint8_t reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
  };
  static constexpr Config config{1, {}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
};

#else

using VnniPairs = Int16Pairs;

/// A model of `vdpbf16ps`, which adds the product of the upper elements first. That also takes subnormals as zero.
struct BFloat16Pairs : Floats<float> {
  static Batch<float> add_products(Batch<float> sums, Batch<float> a, Batch<float> b) {
    return mul_add(first_of_pairs(a), first_of_pairs(b), mul_add(second_of_pairs(a), second_of_pairs(b), sums));
  }
};

#endif

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
