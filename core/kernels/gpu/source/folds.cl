// The running `Total` of a reduction or a scan, in at most 16 bytes. FOLD_SUM or the like says which.

#if defined(FOLD_SUM) && T_IS_FLOAT && T_BITS == 32

// The sum is high + low, where low keeps what rounding took from high. So any length meets the error bound without
// float64. Near overflow both are scaled down, and the result is finite wherever it fits.
typedef struct {
  f32 high;
  f32 low;
  i32 scaled;
} Total;

INLINE Total total_of(T x) {
  const Total total = {x, 0, 0};
  return total;
}
#define NEUTRAL (-0.0f)

INLINE Total scaled_down(Total a) {
  const f32 factor = a.scaled ? 1 : 0x1p-64f;
  const Total total = {a.high * factor, a.low * factor, 1};
  return total;
}

INLINE Total combine(Total a, Total b) {
  if (a.scaled || b.scaled || fabs(a.high) + fabs(b.high) >= 0x1p126f) {
    a = scaled_down(a);
    b = scaled_down(b);
  }
  // Knuth's two-sum. With nothing to correct, the sum stands as it is: -0, an infinity or a NaN.
  const f32 sum = a.high + b.high;
  const f32 from_b = sum - a.high;
  const f32 error = (a.high - (sum - from_b)) + (b.high - from_b) + (a.low + b.low);
  const bool corrects = error != 0 && isfinite(sum);
  const f32 high = corrects ? sum + error : sum;
  const Total total = {high, corrects ? error - (high - sum) : 0, a.scaled};
  return total;
}

INLINE T value_of(Total a, T divisor) { return a.high / divisor * (a.scaled ? 0x1p64f : 1); }

#elif defined(FOLD_PRODUCT) && T_IS_FLOAT

// fraction * 2^exponent, which neither overflows nor underflows on the way.
typedef struct {
  T fraction;
  i64 exponent;
} Total;

INLINE Total total_of(T x) {
  int exponent = 0;
  const T fraction = isfinite(x) ? frexp(x, &exponent) : x;
  const Total total = {fraction, exponent};
  return total;
}
#define NEUTRAL 1

INLINE Total combine(Total a, Total b) {
  Total total = total_of(a.fraction * b.fraction);
  total.exponent += a.exponent + b.exponent;
  return total;
}

INLINE T value_of(Total a, T divisor) {
  return ldexp(a.fraction, a.exponent < -9999 ? -9999 : a.exponent > 9999 ? 9999 : (int)a.exponent);
}

#else

typedef T Total;
#define total_of(x) ((T)(x))
#define value_of(total, divisor) (T_IS_FLOAT ? (total) / (divisor) : (total))

#if T_IS_FLOAT
#define HIGHEST INF
#define LOWEST (-INF)
#else
#define HIGHEST ((T)(~(U)0 >> 1))
#define LOWEST (-HIGHEST - 1)
#endif

#if defined(FOLD_SUM)
#define combine(a, b) ADD(a, b)
#define NEUTRAL (-(T)0)
#elif defined(FOLD_PRODUCT)
#define combine(a, b) MUL(a, b)
#define NEUTRAL 1
#elif defined(FOLD_MIN)
#define combine(a, b) lesser(a, b)
#define NEUTRAL HIGHEST
#else
#define combine(a, b) greater(a, b)
#define NEUTRAL LOWEST
#endif

#endif

// A work-group takes a tile of lines, with LANES work-items for each. Neighbouring items read neighbouring memory: they
// share a line if the lines run ALONG_ROWS, and else take one line each. SPLITS groups share a tile, a CHUNK apiece.
typedef struct {
  idx line;
  idx split;
  // The item's line within the tile, its place within the line, and how far apart the items of a line are.
  int slot;
  int lane;
  int step;
} Place;

INLINE Place place_of(int lanes, bool along_rows, idx splits) {
  const int width = GROUP_SIZE / lanes;
  const int slot = along_rows ? LOCAL_ID / lanes : LOCAL_ID % width;
  const Place place = {GROUP_ID / splits * width + slot, GROUP_ID % splits, slot,
                       along_rows ? LOCAL_ID % lanes : LOCAL_ID / width, along_rows ? 1 : width};
  return place;
}
