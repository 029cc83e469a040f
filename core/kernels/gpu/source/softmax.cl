// Softmax, cross-entropy and their gradients, as ops for rows.cl.

#if T_BITS == 64
#define LOWEST (-0x1.fffffffffffffp1023)
#else
#define LOWEST (-0x1.fffffep127f)
#endif

// Scores of a half type are read so fast that the exact exp would be the limit. This one adds a rounding of x.
#ifdef SCORES_ARE_HALVES
#define EXP(x) quick_exp2((x)*1.4426950408889634f)
#else
#define EXP(x) exp(x)
#endif

#if defined(SOFTMAX_GRADIENT) && !defined(SCORES_ARE_HALVES)

#define NEUTRAL_X(first) (LOG ? -INF : 0)

// The gradients of a row add up to 0. That of a probability above PEAK, whose own formula cancels to noise, is what
// the others leave. So the sums of the terms, g * y or g, keep the two apart.
typedef struct {
  T peak_term;
  T other_terms;
  T other_probabilities;
} Summary;

typedef struct {
  T total;
  T at_peak;
} Row;

INLINE Summary no_summary() {
  const Summary none = {0, 0, 0};
  return none;
}

INLINE Summary summary_of(Row row, const T* y, const T* g, u32 inside) {
  Summary sums = no_summary();
  EACH(i, SPAN) {
    const T term = LOG ? g[i] : g[i] * y[i];
    const T probability = LOG ? exp(y[i]) : y[i];
    const bool is_peak = y[i] > PEAK;
    sums.peak_term += is_peak ? term : 0;
    sums.other_terms += is_peak ? 0 : term;
    sums.other_probabilities += is_peak ? 0 : probability;
  }
  return sums;
}

INLINE Summary merged(Summary a, Summary b) {
  const Summary sums = {a.peak_term + b.peak_term, a.other_terms + b.other_terms,
                        a.other_probabilities + b.other_probabilities};
  return sums;
}

#define BEGIN(row, index)
#define CONCLUDE(row, sums, index, reports)      \
  row.total = sums.peak_term + sums.other_terms; \
  row.at_peak = 0 - (sums.other_terms - row.total * sums.other_probabilities)

INLINE T result(Row row, T y, T g, T weight, T bias, bool is_label) {
  const T other = LOG ? g - exp(y) * row.total : (g - row.total) * y;
  return y > PEAK ? row.at_peak : other;
}

#else

#define NEUTRAL_X(first) (-INF)

#ifdef SOFTMAX_GRADIENT
#define SETS_APART 1
#else
#define SETS_APART LOG
#endif

typedef struct {
  T largest;
  // The sum of exp(x - largest) is ones + rest. The largest elements stay out of the rest where they would round it
  // away.
  T rest;
#if SETS_APART
  T ones;
#endif
#ifdef SOFTMAX_GRADIENT
  // As above, for a gradient that is given the scores. The terms are g * exp(x - largest), or g.
  T peak_term;
  T other_terms;
#elif SMOOTHS
  // These elements are a `share` of the row, and add `below` to its mean of x - largest.
  T share;
  T below;
#endif
} Summary;

typedef struct {
  T largest;
  T scale;
  T offset;
  // The result at the label or the peak.
  T apart;
  T per_class;
  // -1 if it is not a class.
  i64 label;
} Row;

// It is finite, so that elements of -inf add 0 even before any other has come.
INLINE Summary no_summary() {
  const Summary none = {LOWEST};
  return none;
}

INLINE Summary summary_of(Row row, const T* x, const T* g, u32 inside) {
  Summary sums = no_summary();
  EACH(i, SPAN) sums.largest = fmax(sums.largest, x[i]);
  EACH(i, SPAN) {
    const T shifted = x[i] - sums.largest;
    const T power = EXP(shifted);
    sums.rest += SETS_APART && shifted == 0 ? 0 : power;
#if SETS_APART
    sums.ones += shifted == 0 ? 1 : 0;
#endif
#ifdef SOFTMAX_GRADIENT
    sums.peak_term += shifted == 0 ? g[i] : 0;
    sums.other_terms = fma(shifted == 0 ? 0 : g[i], LOG ? 1 : power, sums.other_terms);
#elif SMOOTHS
    sums.below = fma(inside >> i & 1 ? shifted : 0, row.per_class, sums.below);
#endif
  }
#if SMOOTHS
  sums.share = (T)u32_ones(inside) * row.per_class;
#endif
  return sums;
}

INLINE Summary merged(Summary a, Summary b) {
  Summary high = a.largest < b.largest ? b : a;
  const Summary low = a.largest < b.largest ? a : b;
  const T drop = low.largest - high.largest;
  const T power = EXP(drop);
#if SETS_APART
  high.ones += drop == 0 ? low.ones : 0;
  high.rest = fma(low.rest + (drop == 0 ? 0 : low.ones), power, high.rest);
#else
  high.rest = fma(low.rest, power, high.rest);
#endif
#ifdef SOFTMAX_GRADIENT
  high.peak_term += drop == 0 ? low.peak_term : 0;
  high.other_terms = fma(low.other_terms + (drop == 0 ? 0 : low.peak_term), LOG ? 1 : power, high.other_terms);
#elif SMOOTHS
  high.share += low.share;
  high.below += low.share == 0 ? 0 : fma(drop, low.share, low.below);
#endif
  return high;
}

#ifdef SOFTMAX

#define BEGIN(row, index)
#if LOG
#define CONCLUDE(row, sums, index, reports) row.largest = sums.largest, row.offset = log1p(sums.ones - 1 + sums.rest)
#else
#define CONCLUDE(row, sums, index, reports) row.largest = sums.largest, row.scale = 1 / sums.rest
#endif

INLINE T result(Row row, T x, T g, T weight, T bias, bool is_label) {
  return LOG ? x - row.largest - row.offset : EXP(x - row.largest) * row.scale;
}

#elif defined(SOFTMAX_GRADIENT)

#define BEGIN(row, index)
#define CONCLUDE(row, sums, index, reports)                                 \
  row.largest = sums.largest;                                               \
  row.scale = 1 / (sums.ones + sums.rest);                                  \
  row.offset = (sums.peak_term + sums.other_terms) * (LOG ? 1 : row.scale); \
  const T others = sums.other_terms * (LOG ? 1 : row.scale);                \
  row.apart = 0 - (others - row.offset * (sums.rest * row.scale))

INLINE T result(Row row, T x, T g, T weight, T bias, bool is_label) {
  const T probability = EXP(x - row.largest) * row.scale;
  const T other = LOG ? g - probability * row.offset : (g - row.offset) * probability;
  return probability > PEAK ? row.apart : other;
}

#else

// A summary leaves out the element at the LABEL, so that 1 less its probability keeps its digits when it is tiny.
#define LABEL(row) ((idx)row.label)
#define BEGIN(row, index)                                                        \
  row.label = LABELS[index] >= 0 && LABELS[index] < LENGTH ? LABELS[index] : -1; \
  row.per_class = PER_CLASS

#ifdef CROSS_ENTROPY

// `own` is the score of the label. It writes the normalizers: the largest score, the sum of exp(x - largest), and the
// probability of the other classes.
INLINE T loss_of(Summary others, T own, T smoothing, T per_class, GLOBAL T* normalizers) {
  const T largest = fmax(others.largest, own);
  const T rest = others.rest * exp(others.largest - largest);
  const T power = exp(own - largest);
  const T total = power + rest;
  normalizers[0] = largest;
  normalizers[1] = total;
  normalizers[2] = rest / total;
  T target = own - largest;
#if SMOOTHS
  const T below = others.share == 0 ? 0 : fma(others.largest - largest, others.share, others.below);
  target = target * (1 - smoothing) + fma(target, per_class, below) * smoothing;
#endif
  return (total < REAL(1.5) ? log1p(power - 1 + rest) : log(total)) - target;
}

#define CONCLUDE(row, others, index, reports)                                           \
  if (reports) {                                                                        \
    const T own = SCORE(index * LENGTH + (row.label < 0 ? 0 : LABEL(row)));             \
    const T loss = loss_of(others, own, SMOOTHING, PER_CLASS, NORMALIZERS + 3 * index); \
    LOSSES[index] = row.label < 0 ? 0 : loss;                                           \
  }

#else

#define CONCLUDE(row, none, index, reports)          \
  const T upstream = UPSTREAM(index);                \
  row.largest = NORMALIZERS[3 * index];              \
  row.scale = upstream / NORMALIZERS[3 * index + 1]; \
  row.offset = -upstream * (SMOOTHING * PER_CLASS);  \
  row.apart = upstream * (SMOOTHING - SMOOTHING * PER_CLASS - NORMALIZERS[3 * index + 2])

INLINE T result(Row row, T x, T g, T weight, T bias, bool is_label) {
  const T other = fma(EXP(x - row.largest), row.scale, row.offset);
  return row.label < 0 ? 0 : is_label ? row.apart : other;
}

#endif
#endif
#endif
