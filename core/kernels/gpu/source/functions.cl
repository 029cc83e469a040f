// The element-wise functions that take more than one expression. gpu/expressions.cpp calls them.

#if T_IS_FLOAT

#define magnitude(x) fabs(x)

// The quotient towards zero. x - rest is a multiple of y, so only rounding keeps it from being whole.
INLINE T whole_quotient(T x, T y) {
  const T rest = fmod(x, y);
  return y == 0 || x == rest ? trunc(x / y) : round((x - rest) / y);
}
#define truncated_rest(x, y) fmod(x, y)

// The common exponents are exact or nearly so, as on the CPU.
INLINE T power(T x, T y) {
  if (y == 1) return x;
  if (y == 2) return x * x;
  if (y == -1) return 1 / x;
  if (y == REAL(0.5)) return x == -INF ? INF : sqrt(x + 0);
  return pow(x, y);
}

INLINE T logistic(T x) {
  const T decay = exp(-fabs(x));
  return (x >= 0 ? 1 : decay) / (1 + decay);
}

// softplus(x) less max(x, 0).
INLINE T softplus_excess(T x) { return log1p(exp(-fabs(x))); }

// By 1000 each activation has reached its limit in value and slope, while at infinity its formula is inf times 0.
INLINE T tamed(T x) { return x < -1000 ? -1000 : x > 1000 ? 1000 : x; }
// x times a weight that falls to 0 on the left.
INLINE T weighted(T x, T weight) { return (x < 0 ? tamed(x) : x) * weight; }
// The slope of x logistic(z), where `stretch` is x dz/dx.
INLINE T logistic_slope(T z, T stretch) { return logistic(z) * (1 + stretch * logistic(-z)); }

INLINE T normal_distribution(T x) { return erfc(x * REAL(-0.7071067811865476)) / 2; }
INLINE T gelu_slope(T x) { return normal_distribution(x) + x * exp(x * x / -2) * REAL(0.3989422804014327); }
// The argument of the logistic function in gelu's tanh form; with a `weight` of 3, x times its slope.
INLINE T gelu_cubic(T x, T weight) {
  return x * (REAL(1.5957691216057308) + x * x * weight * REAL(0.07135481627260025));
}

INLINE T binary_loss(T x, T target) {
  const T miss = x > 0 ? 1 - target : target;
  return (miss == 0 ? miss : miss * fabs(x)) + softplus_excess(x);
}

// The gradient of x in minimum(x, y) or maximum(x, y). `ahead` is whether x wins as a number.
INLINE T pass_winner(bool ahead, T x, T y, T g, T share) {
  if (x == y || (IS_NAN(x) && IS_NAN(y))) return share == 0 ? 0 : g * share;
  return ahead || IS_NAN(x) ? g : 0;
}

#else

#define magnitude(x) ((x) < 0 ? NEG(x) : (x))

// The lowest value divided by -1 would trap.
INLINE T whole_quotient(T x, T y) { return y == 0 ? 0 : y == -1 ? NEG(x) : x / y; }
INLINE T truncated_rest(T x, T y) { return y == 0 || y == -1 ? 0 : x % y; }

INLINE T power(T x, T y) {
  T result = 1;
  for (; y > 0; y >>= 1, x = MUL(x, x)) result = y & 1 ? MUL(result, x) : result;
  return result;
}

#endif

INLINE bool is_rounded_up(T rest, T y) { return y < 0 ? rest > 0 : rest < 0; }
INLINE T floor_divide(T x, T y) { return whole_quotient(x, y) - (is_rounded_up(truncated_rest(x, y), y) ? 1 : 0); }

INLINE T floored_rest(T x, T y) {
  const T rest = truncated_rest(x, y);
  if (rest == 0) return y < 0 ? -(T)0 : (T)0;
  return is_rounded_up(rest, y) ? rest + y : rest;
}
