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

// By 2000 each activation has reached its limit in value and slope, while at infinity its formula is inf times 0.
INLINE T tamed(T x) { return x < -2000 ? -2000 : x > 2000 ? 2000 : x; }
// x times a weight that falls to 0 on the left.
INLINE T weighted(T x, T weight) { return (x < 0 ? tamed(x) : x) * weight; }

// What rounding took from a constant in each of the two precisions.
#if T_BITS == 64
#define REST(of_f32, of_f64) of_f64
#else
#define REST(of_f32, of_f64) of_f32
#endif

// A tail magnifies the rounding of its argument, so both forms of gelu correct for that, to first order.
#if T_BITS == 64
INLINE T normal_distribution(T x) {
  const T factor = -0.7071067811865476;
  const T z = x * factor;
  const T rest = fma(x, factor, -z) + x * 4.833646656726457e-17;
  return (erfc(z) - rest * 1.1283791670955126 * exp(-z * z)) / 2;
}
#else
// The probability beyond t, over e^(-t^2 / 2). It is the CPU's `NormalTail`, from scripts/fit_normal_tail.py.
INLINE T tail_factor(T t) {
  const T p =
      fma(fma(fma(fma(0.00208829121f, t, 0.0123758261f), t, 0.0217360239f), t, -0.0406730453f), t, -0.202115138f);
  const T q = fma(fma(fma(fma(0.0082443303f, t, 0.0813768891f), t, 0.366844139f), t, 0.877166612f), t, 1.0f);
  return q * 0.5f / (fma(t, p, t * q) + q);
}

INLINE T normal_distribution(T x) {
  const T t = fabs(x);
  const T exponent = t * (t * -0.5f);
  const T rough = exp(exponent) * tail_factor(t);
  const T tail = fma(rough, fma(t, t * -0.5f, -exponent), rough);
  return x < 0 ? tail : 1 - tail;
}
#endif

#define GELU_LINEAR REAL(1.5957691216057308)
#define GELU_CUBIC REAL(0.07135481627260025)
// The argument of the logistic function in gelu's tanh form; with a `weight` of 3, x times its slope.
INLINE T gelu_cubic(T x, T weight) { return x * (GELU_LINEAR + x * x * weight * GELU_CUBIC); }

INLINE T gelu_tanh_weight(T x) {
  const T square = x * x;
  const T term = square * GELU_CUBIC;
  const T sum = GELU_LINEAR + term;
  const T from_term = sum - GELU_LINEAR;
  const T rest_of_term = fma(square, GELU_CUBIC, -term) + fma(x, x, -square) * GELU_CUBIC +
                         square * REST(2.39883240e-09f, -6.175149918155315e-19);
  const T rest_of_sum =
      (GELU_LINEAR - (sum - from_term)) + (term - from_term) + REST(-4.53406803e-08f, -9.96930880911092e-17);
  const T z = x * sum;
  const T weight = logistic(z);
  return fma(weight, (fma(x, sum, -z) + x * (rest_of_sum + rest_of_term)) * (1 - weight), weight);
}

INLINE T binary_loss(T x, T target) {
  const T miss = x > 0 ? 1 - target : target;
  return (miss == 0 ? miss : miss * fabs(x)) + softplus_excess(x);
}

// A slope times the upstream gradient g. A tail e^-|x| is applied as its square root twice, the first time to g, so
// that it underflows only if their product does.
INLINE T half_decay(T x) { return exp(fabs(x) / -2); }
INLINE T times_exp(T x, T g) { return g == 0 && x < INF ? g : g * exp(x / 2) * exp(x / 2); }

// The slope of the logistic function, times the square of `scale`.
INLINE T times_bell(T x, T scale, T g) {
  const T root = half_decay(x);
  const T factor = scale * root / fma(root, root, (T)1);
  return g * factor * factor;
}

// That slope times two factors, in the order in which the CPU keeps the product in range.
INLINE T times_bell_and(T x, T y, T g) {
  if (fabs(x) > 80 && fabs(y) > 1 && fabs(g) > 1) return times_bell(x / 2, 1, y) * times_bell(x / 2, 1, g);
  return fabs(y) > fabs(g) ? times_bell(x, 1, y) * g : times_bell(x, 1, g) * y;
}

INLINE T times_logistic(T x, T g) {
  const T root = half_decay(x);
  const T factor = x < 0 ? root : 1;
  return g * factor * (factor / fma(root, root, (T)1));
}

INLINE T times_miss(T x, T target, T g) { return target == 0 ? times_logistic(x, g) : g * (logistic(x) - target); }

// The slope of x logistic(z), where `stretch` is x dz/dx.
INLINE T times_logistic_slope(T z, T stretch, T g) {
  const T factor = 1 + stretch * logistic(-z);
  return z < -20 ? g * half_decay(z) * (half_decay(z) * factor * logistic(-z)) : g * (logistic(z) * factor);
}

INLINE T times_gelu_slope(T x, T g) {
  const T root = half_decay(x * x / 2);
  const T peak = REAL(0.3989422804014327);
#if T_BITS == 64
  if (x > -37) return g * (normal_distribution(x) + x * root * root * peak);
  // Far out, the distribution function is the density times the start of an asymptotic series.
  const T u = 1 / (x * x);
  return g * root * (root * peak * x * (1 - u * (1 - u * (1 - 3 * u * (1 - 5 * u * (1 - 7 * u))))));
#else
  const T factor = root * fma(fabs(x), -peak, tail_factor(fabs(x)));
  return x < 0 ? g * root * factor : g * fma(-root, factor, 1.0f);
#endif
}

INLINE T times_selu_slope(T x, T g) {
  return x > 0 ? g * REAL(1.0507009873554805) : g * exp(x / 2) * (exp(x / 2) * REAL(1.7580993408473768));
}

// With e = e^x, tanh(softplus(x)) is e (e + 2) / (e (e + 2) + 2).
INLINE T times_mish_slope(T x, T g) {
  const T root = exp(x / 2);
  const T e = root * root;
  const T share = 1 / fma(e, e + 2, (T)2);
  const T rest = root * share * fma(4 * x, (e + 1) * share, e + 2);
  return x < 0 ? g * root * rest : g * (root * rest);
}

// `slope` is sinh or cosh of x. Where that has overflowed, it is applied in two halves.
INLINE T times_growth(T x, T slope, T g) {
  if (fabs(slope) != INF || fabs(x) == INF) return g * slope;
  const T root = g == 0 ? 0 : exp(fabs(x) / 2);
  return g * root * copysign(root / 2, slope);
}

INLINE T hard_step(T x) { return (x < -3 ? 0 : x > 3 ? 6 : x + 3) * REAL(0.16666666666666666); }

// x - tanh(x). Near 0 it comes from Lambert's continued fraction of tanh, in which nothing cancels.
INLINE T less_its_tanh(T x) {
  if (!(fabs(x) < REAL(1.5))) return x - tanh(x);
  T rest = 0;
  for (int k = T_BITS == 64 ? 23 : 13; k >= 3; k -= 2) rest = x * x / (k + rest);
  return x * (rest / (1 + rest));
}

// Winitzki's closed form, corrected by the Taylor series of the inverse.
INLINE T inverse_erf(T x) {
  const T size = fabs(x);
  if (size == 1) return x * INF;
  const T slope_at_zero = REAL(0.886226925452758);
  const T w = -log((1 - size) * (1 + size));
  const T b = REAL(4.330746750799873) - w / 2;
  const T c = w / REAL(0.147);
  T y = size < REAL(0.05) ? size * slope_at_zero : sqrt(c / (sqrt(b * b + c) + b));
  for (int step = 0; step < T_BITS / 32; ++step) {
    const T d = (size < REAL(0.5) ? size - erf(y) : erfc(y) - (1 - size)) * exp(y * y) * slope_at_zero;
    y += d * (1 + d * (y + d * ((4 * y * y + 1) / 3 + d * y * (12 * y * y + 7) / 6)));
  }
  return copysign(y, x);
}

// These three follow cpu/isa/gamma.hpp, which explains them.
INLINE T times_ratios(T term, T at, int count) {
  for (int k = 1; k <= count; ++k) term = term / at * k;
  return term;
}

INLINE T sum_of_poles(T x, int n, T g) {
  T sum = 0;
  T at = x;
  for (int k = 1; at < (T_BITS == 64 ? 10 : 5) + 2 * n; at = x + k++) sum += times_ratios(g / at, at, n);
  const T bernoulli[] = {(T)1 / 6,  (T)-1 / 30,     (T)1 / 42, (T)-1 / 30,
                         (T)5 / 66, (T)-691 / 2730, (T)7 / 6,  (T)-3617 / 510};
  const T first = n == 0 ? -log(at) : times_ratios(g / at, at, n - 1);
  const T second = n == 0 ? 1 / at : first / at * n;
  T term = second / at * (n + 1) / 2;
  T rest = 0;
  EACH(k, T_BITS / 8) {
    rest += term * bernoulli[k];
    term *= (T)((n + 2 * k + 2) * (n + 2 * k + 3)) / ((2 * k + 3) * (2 * k + 4)) / (at * at);
  }
  return sum + (first + (second / 2 + rest));
}

INLINE T times_polygamma(T x, int n, T g) {
  const bool is_inside = n > 0 && fabs(g) < INF;
  const T weight = is_inside ? g : 1;
  const T sign = n % 2 == 0 ? -1 : 1;
  T sum = sum_of_poles(x < 0 ? 1 - x : x, n, weight);
  if (x < 0) {
    const T offset = x == -INF ? 0 : rint(x) - x;
    if (offset == 0 && n % 2 == 0) return INF - INF;
    sum = sum_of_poles(offset > 0 ? 1 - offset : 0 - offset, n, weight) +
          sign * sum_of_poles(offset > 0 ? offset : 1 + offset, n, weight) - sign * sum;
  }
  return sum * (is_inside ? sign : sign * g);
}

#if T_BITS == 64
#define SMALLEST_NORMAL 0x1p-1022
#else
#define SMALLEST_NORMAL 0x1p-126f
#endif
INLINE bool is_normal(T x) { return fabs(x) >= SMALLEST_NORMAL && fabs(x) < INF; }

// a b / (c d), with the exponents added up apart.
INLINE T ratio_of_products(T a, T b, T c, T d) {
  int of_a = 0, of_b = 0, of_c = 0, of_d = 0;
  const T fraction = frexp(a, &of_a) * (frexp(b, &of_b) / frexp(c, &of_c) / frexp(d, &of_d));
  return ldexp(fraction, of_a + of_b - of_c - of_d);
}

// x^(y - 1). A y so large that y - 1 is rounded is even.
INLINE T lesser_power(T x, T y) {
  return x < 0 && y - (y - 1) != 1 && fabs(y) > 0x1p23f ? -power(-x, y - 1) : power(x, y - 1);
}

// g `factor` x^y, where x^y was rounded to `rounded`.
INLINE T times_power(T x, T y, T rounded, T factor, T g) {
  const T slope = rounded * factor;
  if ((is_normal(rounded) && is_normal(slope)) || x == 0 || factor == 0 || IS_NAN(slope)) return slope * g;
  const T root = pow(fabs(x), y / 2);
  return ratio_of_products(g, copysign(root, rounded), 1 / root, 1 / factor);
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
