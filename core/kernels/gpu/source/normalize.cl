// The norm layers and their gradients, as ops for rows.cl and columns.cl. A `Row` stands for a group.

typedef struct {
  // These standardize an element. They work on halves, whose difference cannot overflow.
  T less_coarse;
  T fine;
  T double_scale;
#ifdef NORMALIZE
  T weight;
  T bias;
#else
  T offset;
  T slope;
  T scale;
#endif
} Row;

INLINE T standardized(Row row, T x) { return (fma(x, REAL(0.5), row.less_coarse) - row.fine) * row.double_scale; }

#define NEUTRAL_X(first) ((CENTRES | GIVEN) ? (first) : 0)

#ifdef NORMALIZE

// The mean of `count` elements is coarse + fine, and `squares` is the sum of their squared deviations. The three are in
// terms of `unit`, a power of two near the largest magnitude, so that no square overflows or underflows.
typedef struct {
  T unit;
  T count;
  T coarse;
  T fine;
  T squares;
} Summary;

#if T_BITS == 64
#define LEAST_UNIT 0x1p-1022
#define POWER_OF_TWO_IN(x) f64_from_bits(f64_bits(x) >> 52 << 52)
#define INVERSE_OF_UNIT(x) f64_from_bits(((u64)0x7fe << 52) - f64_bits(x))
#else
#define LEAST_UNIT 0x1p-126f
#define POWER_OF_TWO_IN(x) f32_from_bits(f32_bits(x) >> 23 << 23)
#define INVERSE_OF_UNIT(x) f32_from_bits(0x7f000000u - f32_bits(x))
#endif

INLINE Summary no_summary() {
  const Summary none = {LEAST_UNIT, 0, 0, 0, 0};
  return none;
}

INLINE Summary summary_of(Row row, const T* x, const T* g, u32 inside) {
  Summary sums = no_summary();
  EACH(i, SPAN) sums.unit = fmax(sums.unit, fabs(x[i]));
  sums.unit = POWER_OF_TWO_IN(fmin(sums.unit, 1 / LEAST_UNIT));
  sums.count = (T)u32_ones(inside);
  const T inverse = INVERSE_OF_UNIT(sums.unit);
  const T per_count = 1 / sums.count;
  // Deviations from a rough mean are exact for data far from zero, and their own mean corrects it. For a few elements
  // the first is near enough.
  sums.coarse = CENTRES ? x[0] * inverse : 0;
  const bool refines = CENTRES ? SPAN > 8 : false;
  if (refines) {
    T total = 0;
    EACH(i, SPAN) total += fma(x[i], inverse, -sums.coarse);
    sums.coarse = fma(total, per_count, sums.coarse);
  }
  T total = 0;
  EACH(i, SPAN) {
    const T deviation = refines && !(inside >> i & 1) ? 0 : fma(x[i], inverse, -sums.coarse);
    total += deviation;
    sums.squares = fma(deviation, deviation, sums.squares);
  }
  if (CENTRES) {
    sums.fine = total * per_count;
    sums.squares = fma(-total, sums.fine, sums.squares);
  }
  return sums;
}

INLINE Summary in_terms_of(T unit, Summary a) {
  const T factor = a.unit * INVERSE_OF_UNIT(unit);
  const Summary scaled = {unit, a.count, a.coarse * factor, a.fine * factor, a.squares * factor * factor};
  return scaled;
}

// The pairwise update of Chan, Golub and LeVeque. What rounding takes from the coarse mean goes to the fine one.
INLINE Summary merged(Summary a, Summary b) {
  const T unit = fmax(a.unit, b.unit);
  a = in_terms_of(unit, a);
  b = in_terms_of(unit, b);
  Summary sums = {unit, a.count + b.count, 0, 0, a.squares + b.squares};
  if (CENTRES) {
    const T share = b.count / fmax(sums.count, REAL(1.0));
    const T coarse = b.coarse - a.coarse;
    const T fine = b.fine - a.fine;
    sums.coarse = fma(coarse, share, a.coarse);
    sums.fine = fma(fine, share, a.fine) + fma(coarse, share, a.coarse - sums.coarse);
    sums.squares = fma((coarse + fine) * (a.count * share), coarse + fine, sums.squares);
  }
  return sums;
}

// As the call lists them.
typedef struct {
  T coarse;
  T fine;
  T variance;
  T double_scale;
} Statistics;

INLINE Statistics measured(Summary sums, T eps, T root_of_eps) {
  const T mean = sums.coarse + sums.fine;
  const T spread = sums.squares < 0 ? 0 : sums.squares / sums.count;
  const T variance = spread * sums.unit * sums.unit;
  const bool is_in_range = variance + eps >= 4 * LEAST_UNIT && variance + eps < INF;
  const T root = is_in_range ? sqrt(variance + eps) : hypot(sqrt(spread) * sums.unit, root_of_eps);
  const Statistics found = {mean * sums.unit, (sums.fine - (mean - sums.coarse)) * sums.unit, variance, 2 / root};
  return found;
}

INLINE Statistics given(T mean, T variance, T eps) {
  const Statistics found = {mean, 0, variance, 2 / sqrt(variance + eps)};
  return found;
}

#if GIVEN
#define STATISTICS_OF(sums, index) given(GIVEN_MEAN(index), GIVEN_VARIANCE(index), EPS)
#else
#define STATISTICS_OF(sums, index) measured(sums, EPS, ROOT_OF_EPS)
#endif

#ifdef RUNNING_MEAN
#define TRACK(found, index)                                                                     \
  SET_RUNNING_MEAN(index, RUNNING_MEAN(index) * KEEP + (found.coarse + found.fine) * TAKE);     \
  SET_RUNNING_VARIANCE(index, RUNNING_VARIANCE(index) * KEEP + found.variance * TAKE_UNBIASED); \
  if (index == 0) BATCHES[0] += 1
#else
#define TRACK(found, index)
#endif

#define BEGIN(row, index) row.weight = WEIGHT_OF_GROUP(index), row.bias = BIAS_OF_GROUP(index)
#define CONCLUDE(row, sums, index, reports)            \
  const Statistics found = STATISTICS_OF(sums, index); \
  row.less_coarse = found.coarse * REAL(-0.5);         \
  row.fine = found.fine * REAL(0.5);                   \
  row.double_scale = found.double_scale;               \
  if (reports) {                                       \
    STATISTICS[index] = found.coarse;                  \
    STATISTICS[ROWS + index] = found.fine;             \
    STATISTICS[2 * ROWS + index] = found.variance;     \
    STATISTICS[3 * ROWS + index] = found.double_scale; \
    TRACK(found, index);                               \
  }

INLINE T result(Row row, T x, T g, T weight, T bias, bool is_label) {
  return fma(standardized(row, x), ALONG_INNER ? weight : row.weight, ALONG_INNER ? bias : row.bias);
}

#else

// The sums of g, and of its products with the standardized input. Over the elements that share a bias and a weight,
// they are the gradients of those.
typedef struct {
  T plain;
  T products;
} Summary;

INLINE Summary no_summary() {
  const Summary none = {0, 0};
  return none;
}

INLINE Summary with_element(Summary sums, Row row, T x, T g) {
  const Summary more = {sums.plain + g, fma(g, standardized(row, x), sums.products)};
  return more;
}

INLINE Summary summary_of(Row row, const T* x, const T* g, u32 inside) {
  Summary sums = no_summary();
  EACH(i, SPAN) sums = with_element(sums, row, x[i], g[i]);
  return sums;
}

INLINE Summary merged(Summary a, Summary b) {
  const Summary sums = {a.plain + b.plain, a.products + b.products};
  return sums;
}

#ifdef STATISTICS
#define BEGIN(row, index)                           \
  row.less_coarse = STATISTICS[index] * REAL(-0.5); \
  row.fine = STATISTICS[ROWS + index] * REAL(0.5);  \
  row.double_scale = STATISTICS[3 * ROWS + index];  \
  row.scale = row.double_scale * REAL(0.5) * WEIGHT_OF_GROUP(index)
#else
#define BEGIN(row, index)
#endif

#define CONCLUDE(row, sums, index, reports)          \
  row.offset = CENTRES ? sums.plain * PER_COUNT : 0; \
  row.slope = sums.products * PER_COUNT;             \
  if (reports) {                                     \
    SET_BIAS_GRADIENT(index, sums.plain);            \
    SET_WEIGHT_GRADIENT(index, sums.products);       \
  }

INLINE T result(Row row, T x, T g, T weight, T bias, bool is_label) {
  return (GIVEN ? g : fma(standardized(row, x), -row.slope, g - row.offset)) * row.scale;
}

#endif
