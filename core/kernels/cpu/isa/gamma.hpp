#pragma once

// The logarithm of the gamma function, and its derivatives.

#include <subgrad/core/kernels/cpu/isa/log.hpp>
#include <subgrad/core/kernels/cpu/isa/sine.hpp>

#include <numbers>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

/// The Bernoulli number of index 2k.
constexpr double bernoulli(int k) {
  constexpr double numbers[] = {1,        1.0 / 6,       -1.0 / 30, 1.0 / 42,     -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6,   -3617.0 / 510};
  return numbers[k];
}
constexpr double stirling_coefficient(int k) { return bernoulli(k) / (2 * k * (2 * k - 1)); }

/// lgamma(2 + t) is the sum of these times t^k. From the second on they are (-1)^k (zeta(k) - 1) / k, with the end of
/// zeta's series summed by the formula of Euler and Maclaurin.
constexpr double lgamma_coefficient(int k) {
  if (k == 1) return 0.42278433509846714;
  const auto term = [k](int n) {
    long double power = 1;
    for (int i = 0; i < k; ++i) power /= n;
    return power;
  };
  constexpr int end = 20;
  long double sum = term(end) * (end / (k - 1.0L) + 0.5L);
  long double derivative = term(end) * k / end;
  for (int j = 1; j <= 8; ++j) {
    sum += bernoulli(j) * inverse_factorial(2 * j) * derivative;
    derivative *= (k + 2 * j - 1.0L) * (k + 2 * j) / (end * end);
  }
  for (int n = end - 1; n >= 2; --n) sum += term(n);
  return static_cast<double>((k % 2 == 0 ? sum : -sum) / k);
}

/// How far the non-negative `size` is above the nearest whole number, from -1/2 to 1/2.
template <class T>
Batch<T> offset_from_whole(Batch<T> size) {
  const Batch<T> shift = splat<T>(integer_shift<T> / 1.5);
  return xsimd::select(size >= shift, splat<T>(0), size - (size + shift - shift));
}

/// Stirling's series from 10 on. Below, gamma(x + 1) = x gamma(x) leads to the series around 2, and so the zeros at 1
/// and 2 keep their digits.
template <class T>
Batch<T> positive_lgamma(Batch<T> x) {
  const Batch<T> one = splat<T>(1);
  const auto large = x >= splat<T>(10);
  const auto below_half = x < splat<T>(0.5);
  const auto small = x < splat<T>(1.5);
  Batch<T> factor = xsimd::select(below_half, mul_add(x, x, x), xsimd::select(small | large, x, one));
  Batch<T> rest = xsimd::select(large, one, x);
  for (auto steps = rest > splat<T>(2.5); xsimd::any(steps); steps = rest > splat<T>(2.5)) {
    rest = xsimd::select(steps, rest - one, rest);
    factor = xsimd::select(steps, factor * rest, factor);
  }
  const Batch<T> t = rest - xsimd::select(below_half, splat<T>(0), xsimd::select(small, one, splat<T>(2)));
  const Batch<T> logarithm = vector_log(factor);
  const Batch<T> near = mul_add(t, polynomial < lgamma_coefficient, 1, is_single<T> ? 12 : 27 > (t),
                                xsimd::select(small, splat<T>(0) - logarithm, logarithm));
  const Batch<T> u = one / x;
  const Batch<T> series =
      mul_add(u, polynomial < stirling_coefficient, 1, is_single<T> ? 2 : 7 > (u * u), splat<T>(0.41893853320467274));
  return xsimd::select(large, mul_add(x - splat<T>(0.5), logarithm - one, series), near);
}

template <class T>
Batch<T> vector_lgamma(Batch<T> x) {
  const Batch<T> size = xsimd::abs(x);
  const Batch<T> of_size = positive_lgamma(size);
  const auto negative = x < splat<T>(0);
  if (!xsimd::any(negative)) return of_size;
  // |gamma(x) gamma(-x)| is pi / |x sin(pi x)|. Next to 0 that product is x^2, which could underflow.
  const Batch<T> pi = splat<T>(std::numbers::pi);
  const Batch<T> offset = xsimd::abs(offset_from_whole(size));
  const Batch<T> sine = ReducedAngle<T>(offset * pi).template turned_sine<0>();
  const Batch<T> reflected = splat<T>(0) - vector_log(size * sine / pi) - of_size;
  const Batch<T> regular = xsimd::select(size < splat<T>(0x1p-56), of_size, reflected);
  return xsimd::select(negative, xsimd::select(offset == splat<T>(0), splat<T>(infinity<T>), regular), of_size);
}

/// g n! times the sum of (x + k)^-(n + 1) over k = 0, 1, ..., for an x that is not negative. For n = 0 that sum has no
/// end, and this is -digamma(x) for a g of 1. Each term starts from g, so that it overflows only if their product does.
template <class T>
[[gnu::noinline]] Batch<T> sum_of_poles(Batch<T> x, int n, Batch<T> g) {
  const Batch<T> zero = splat<T>(0);
  const auto times_ratios = [](Batch<T> term, Batch<T> at, int count) {
    for (int k = 1; k <= count; ++k) term = term / at * splat<T>(k);
    return term;
  };
  const Batch<T> start = splat<T>((is_single<T> ? 5 : 10) + 2 * n);
  Batch<T> sum = zero;
  Batch<T> at = x;
  for (int k = 1; xsimd::any(at < start); ++k) {
    sum += xsimd::select(at < start, times_ratios(g / at, at, n), zero);
    at = xsimd::select(at < start, x + splat<T>(k), at);
  }
  // The rest is an asymptotic series.
  const Batch<T> first = n == 0 ? zero - vector_log(at) : times_ratios(g / at, at, n - 1);
  const Batch<T> inverse = splat<T>(1) / at;
  const Batch<T> second = n == 0 ? inverse : first * inverse * splat<T>(n);
  Batch<T> term = second * inverse * splat<T>((n + 1) / 2.0);
  Batch<T> rest = zero;
  for (int k = 1; k <= (is_single<T> ? 4 : 8); ++k) {
    rest = mul_add(term, splat<T>(bernoulli(k)), rest);
    term = term * (inverse * inverse * splat<T>((n + 2.0 * k) * (n + 2 * k + 1) / ((2 * k + 1) * (2 * k + 2))));
  }
  return sum + (first + mul_add(second, splat<T>(0.5), rest));
}

/// g times the derivative of digamma of order n.
template <class T>
Batch<T> vector_polygamma(Batch<T> x, int n, Batch<T> g) {
  const Batch<T> zero = splat<T>(0);
  const Batch<T> one = splat<T>(1);
  // The terms have both signs, so an infinite g multiplies only their sum.
  const auto is_inside = xsimd::abs(g) < splat<T>(n == 0 ? 0 : infinity<T>);
  const Batch<T> weight = xsimd::select(is_inside, g, one);
  const Batch<T> sign = splat<T>(n % 2 == 0 ? -1 : 1);
  const auto negative = x < zero;
  Batch<T> sum = sum_of_poles(xsimd::select(negative, one - x, x), n, weight);
  if (xsimd::any(negative)) {
    // The poles are all the whole numbers on either side of x, less those above 0.
    const Batch<T> offset = offset_from_whole(xsimd::abs(x));
    const Batch<T> to_left = xsimd::select(offset > zero, one - offset, zero - offset);
    const Batch<T> to_right = xsimd::select(offset > zero, offset, one + offset);
    Batch<T> reflected = sum_of_poles(to_left, n, weight) + sign * sum_of_poles(to_right, n, weight) - sign * sum;
    constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();
    if (n % 2 == 0) reflected = xsimd::select(offset == zero, splat<T>(not_a_number), reflected);
    sum = xsimd::select(negative, reflected, sum);
  }
  return sum * xsimd::select(is_inside, sign, sign * g);
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
