// What every kernel starts with. The host has defined T, the type to compute in, with U, in which its arithmetic
// wraps; T_IS_FLOAT and T_BITS; and idx, a signed type that holds every count and offset.

#define GLOBAL_ID (GROUP_ID * GROUP_SIZE + LOCAL_ID)
// A loop whose index may pick among registers.
#define EACH(index, count) UNROLL for (int index = 0; index < (count); ++index)

// n / d for an n that is not negative. A 32-bit one is multiplied by the reciprocal that `Program::divisor` made.
INLINE idx index_quotient(idx n, idx d, i64 reciprocal) {
  return sizeof(idx) == 8 ? n / d
                          : (idx)((u32_high_product((u32)n, (u32)reciprocal) + (u32)n) >> (u32)(reciprocal >> 32));
}
INLINE idx index_modulo(idx n, idx d, i64 reciprocal) { return n - index_quotient(n, d, reciprocal) * d; }

#ifdef HAS_FLOAT64
typedef f64 widest_float;
#else
typedef f32 widest_float;
#endif

#define ADD(x, y) ((T)((U)(x) + (U)(y)))
#define SUB(x, y) ((T)((U)(x) - (U)(y)))
#define MUL(x, y) ((T)((U)(x) * (U)(y)))
#define NEG(x) ((T)(-(U)(x)))
#define INF ((T)f32_from_bits(0x7f800000u))
#define IS_NAN(x) ((x) != (x))
// Whether x holds an extreme. If any element is NaN the extreme is NaN, and then the NaNs hold it.
#define IS_HIT(x, extreme) ((x) == (extreme) || IS_NAN(x))

// A literal for T, which is no double unless T is.
#if T_BITS == 64
#define REAL(digits) digits
#else
#define REAL(digits) digits##f
#endif

// The conversions of core/base/convert.hpp and half.hpp, bit for bit but for the payload of a NaN.

#define I32_MAX 2147483647
#define I64_MAX ((i64)0x7fffffffffffffff)
#define SATURATE(x, type, most, edge) ((x) >= edge ? most : (x) <= -edge ? -most - 1 : IS_NAN(x) ? (type)0 : (type)(x))
#define saturate_i32(x) SATURATE(x, i32, I32_MAX, 0x1p31f)
#define saturate_i64(x) SATURATE(x, i64, I64_MAX, 0x1p63f)

#ifndef HAS_FLOAT16_CONVERSIONS
INLINE f32 f16_to_f32(u16 x) {
  const u32 sign = (u32)(x & 0x8000) << 16;
  const u32 rest = x & 0x7fff;
  if (rest < 0x400) return f32_from_bits(sign | f32_bits((f32)rest * 0x1p-24f));
  return f32_from_bits(sign | ((rest << 13) + ((rest < 0x7c00 ? 112u : 224u) << 23)));
}

INLINE u16 f32_to_f16(f32 x) {
  const u32 sign = f32_bits(x) >> 16 & 0x8000;
  const u32 rest = f32_bits(x) & 0x7fffffff;
  if (IS_NAN(x)) return (u16)(sign | 0x7e00);
  if (fabs(x) >= 0x1p16f) return (u16)(sign | 0x7c00);
  if (fabs(x) < 0x1p-14f) return (u16)(sign | (u32)rint(fabs(x) * 0x1p24f));
  return (u16)(sign | (rest - (112u << 23) + 0xfff + (rest >> 13 & 1)) >> 13);
}
#endif

INLINE f32 bf16_to_f32(u16 x) { return f32_from_bits((u32)x << 16); }

#ifndef HAS_NEWER_INSTRUCTIONS
INLINE u16 f32_to_bf16(f32 x) {
  const u32 bits = f32_bits(x);
  return (u16)((IS_NAN(x) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
#endif

// After this, a second rounding to a half type gives what a single one would.
INLINE f32 round_to_odd(widest_float x) {
  const f32 nearest = (f32)x;
  if (nearest == x || IS_NAN(x)) return nearest;
  return f32_from_bits((f32_bits(nearest) - (fabs((widest_float)nearest) > fabs(x) ? 1 : 0)) | 1);
}

// The smaller and the larger of two. A NaN wins, and -0 is below +0.
#if T_IS_FLOAT && T_BITS == 32 && defined(HAS_NEWER_INSTRUCTIONS)
INLINE T lesser(T x, T y) { return f32_lesser(x, y); }
INLINE T greater(T x, T y) { return f32_greater(x, y); }
#elif T_IS_FLOAT
INLINE T lesser(T x, T y) { return x < y ? x : y < x ? y : x != y ? x + y : signbit(x) ? x : y; }
INLINE T greater(T x, T y) { return x > y ? x : y > x ? y : x != y ? x + y : signbit(x) ? y : x; }
#else
INLINE T lesser(T x, T y) { return x < y ? x : y; }
INLINE T greater(T x, T y) { return x > y ? x : y; }
#endif
