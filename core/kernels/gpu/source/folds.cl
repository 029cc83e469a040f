// The running `Total` of a reduction or a scan, in at most 16 bytes. FOLD_SUM or the like says which.

#if T_IS_FLOAT
#define HIGHEST INF
#define LOWEST (-INF)
#else
#define HIGHEST ((T)(~(U)0 >> 1))
#define LOWEST (-HIGHEST - 1)
#endif

#if defined(FOLD_SUM)
#define fold(a, b) ADD(a, b)
#define NEUTRAL (-(T)0)
#elif defined(FOLD_PRODUCT)
#define fold(a, b) MUL(a, b)
#define NEUTRAL 1
#elif defined(FOLD_MIN)
#define fold(a, b) lesser(a, b)
#define NEUTRAL HIGHEST
#else
#define fold(a, b) greater(a, b)
#define NEUTRAL LOWEST
#endif

#if defined(FOLD_SUM) && T_IS_FLOAT && T_BITS == 32
#define IS_FLOAT32_SUM
#endif

#if defined(IS_FLOAT32_SUM) && defined(HAS_FLOAT64)

// Only the sums of batches are carried so, which a card with little float64 can afford too.
typedef f64 Total;
#define total_of(x) ((Total)(x))
#define combine(a, b) ((a) + (b))

INLINE T value_of(Total a, T divisor) { return isfinite((T)a) ? (T)a / divisor : (T)(a * 0x1p-64) / divisor * 0x1p64f; }

#elif defined(IS_FLOAT32_SUM)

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

INLINE Total combine(Total a, Total b) {
  Total total = total_of(a.fraction * b.fraction);
  total.exponent += a.exponent + b.exponent;
  return total;
}

INLINE T value_of(Total a, T divisor) {
  return ldexp(a.fraction, a.exponent < -9999 ? -9999 : a.exponent > 9999 ? 9999 : (int)a.exponent);
}

#elif defined(NOTES)

// The note is one more than the place of the only element that holds the extreme, or else minus the count of those.
typedef struct {
  T extreme;
  idx note;
} Total;

INLINE Total total_of(T x) {
  const Total total = {x, 0};
  return total;
}

INLINE Total combine(Total a, Total b) {
  const T extreme = fold(a.extreme, b.extreme);
  const idx of_a = IS_HIT(a.extreme, extreme) ? a.note : 0;
  const idx of_b = IS_HIT(b.extreme, extreme) ? b.note : 0;
  const Total total = {extreme, of_a == 0 || of_b == 0 ? of_a + of_b : (of_a > 0 ? -1 : of_a) + (of_b > 0 ? -1 : of_b)};
  return total;
}
#define value_of(total, divisor) (total).extreme

#else

typedef T Total;
#define total_of(x) ((T)(x))
#define combine(a, b) fold(a, b)
#if defined(FOLD_SUM) && T_IS_FLOAT
#define value_of(total, divisor) ((total) / (divisor))
#else
#define value_of(total, divisor) (total)
#endif

#endif

// BATCH terms, at most 32, are folded by pairs in T itself, unless that could overflow on the way.
INLINE Total total_of_batch(const T* terms) {
  T folded[BATCH];
  EACH(k, BATCH) folded[k] = terms[k];
  EACH(level, 5) EACH(k, BATCH) {
    const int gap = 1 << level;
    if (k % (2 * gap) == 0 && k + gap < BATCH) folded[k] = fold(folded[k], folded[k + gap]);
  }
#if defined(IS_FLOAT32_SUM)
  if (isfinite(folded[0])) return total_of(folded[0]);
#elif !defined(FOLD_PRODUCT) || !T_IS_FLOAT
  return total_of(folded[0]);
#endif
  Total total = total_of(terms[0]);
  EACH(k, BATCH - 1) total = combine(total, total_of(terms[k + 1]));
  return total;
}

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

#define LANES (1 << LANE_BITS)

// Neighbouring groups take the same chunk of neighbouring tiles.
INLINE Place place_of(int lane_bits, bool along_rows, idx split, idx tiles) {
  const int width = GROUP_SIZE >> lane_bits;
  const int slot = along_rows ? LOCAL_ID >> lane_bits : LOCAL_ID & (width - 1);
  const int lane = along_rows ? LOCAL_ID & ((1 << lane_bits) - 1) : (LOCAL_ID << lane_bits) / GROUP_SIZE;
  const Place place = {(GROUP_ID - split * tiles) * width + slot, split, slot, lane, along_rows ? 1 : width};
  return place;
}
