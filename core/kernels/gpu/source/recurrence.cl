// Runs STEP in order along each of LINES lines of LENGTH elements, a work-item to a line. kernels/calls.hpp says what
// each step means. It takes the inputs x, y and z, keeps the states a and b, and gives its result.

typedef struct {
  T a;
  T b;
} State;

INLINE T product(State* s, T x, T y, T z) { return s->a = MUL(s->a, x); }
INLINE T linear(State* s, T x, T y, T z) { return s->a = ADD(MUL(x, s->a), y); }

#if T_IS_FLOAT

INLINE T gated(T gate, T x) { return gate == 0 ? 0 : gate * x; }
INLINE T gated_linear(State* s, T x, T y, T z) { return s->a = gated(x, s->a) + y; }

INLINE T pass_product(State* s, T factor, T total, T before) {
  s->a = gated(factor, total);
  return total == 0 ? total : gated(before, total);
}
INLINE T product_gradient(State* s, T x, T y, T z) { return pass_product(s, x, y + s->a, z); }
INLINE T other_factors(State* s, T x, T y, T z) {
  const T total = s->b == 0 ? y : s->a;
  s->b = 1;
  return pass_product(s, x, total, z);
}

// a is the largest element so far, and b sums exp(x - a) over the others.
INLINE T log_sum_exp(State* s, T x, T y, T z) {
  const T rise = x == s->a ? 0 : x - s->a;
  const T term = exp(-fabs(rise));
  s->a = x > s->a ? x : s->a;
  s->b = (rise > 0 ? term : 1) * s->b + term;
  return s->a + log1p(s->b);
}

INLINE T tally(State* s, T x, bool ahead) {
  const bool wins = ahead || (IS_NAN(x) && !IS_NAN(s->a));
  const bool hits = wins || IS_HIT(x, s->a);
  s->b = wins ? 1 : hits ? s->b + 1 : s->b;
  s->a = wins ? x : s->a;
  return hits ? s->b : -s->b;
}
INLINE T tally_min(State* s, T x, T y, T z) { return tally(s, x, x < s->a); }
INLINE T tally_max(State* s, T x, T y, T z) { return tally(s, x, x > s->a); }

INLINE T route(State* s, T g, bool takes, bool ends_run) {
  const T total = s->a + g;
  s->a = ends_run ? 0 : total;
  return takes ? total : 0;
}
INLINE T to_earliest(State* s, T x, T y, T z) { return route(s, y, x == 1, x == 1); }
INLINE T to_latest(State* s, T x, T y, T z) { return route(s, y, x > 0, x > 0); }
INLINE T to_each(State* s, T x, T y, T z) { return route(s, y, x > 0, x == 1); }
INLINE T to_each_in_shares(State* s, T x, T y, T z) { return route(s, y / fabs(x), x > 0, x == 1); }

#endif

KERNEL KERNEL_NAME(PARAMETERS) {
  const idx line = GLOBAL_ID;
  if (line >= LINES) return;
  State state = {FIRST_STATE, 0};
  for (idx j = 0; j < LENGTH; ++j) {
    READ(line, j);
    const T value = STEP(&state, x, y, z);
    WRITE(line, j, value);
  }
}
