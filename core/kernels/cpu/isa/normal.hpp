#pragma once

// The normal distribution's tail, which gives erf and gelu.

#include <subgrad/core/kernels/cpu/isa/exp.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

// These coefficients come from scripts/fit_normal_tail.py.

template <class T>
constexpr double tail_numerator(int k) {
  constexpr double single[] = {-0.202115138, -0.0406730453, 0.0217360239, 0.0123758261, 0.00208829121};
  constexpr double wide[] = {-0.20211543919713451,  -0.19796815529344868,   -0.072394253974501716,
                             0.00134143222259802,   0.012885673705369104,   0.006390457242473113,
                             0.0017929712940257524, 0.00033053496413812222, 4.0516224501562806e-5,
                             3.0776324599826438e-6, 1.1319664821405986e-7};
  return is_single<T> ? single[k] : wide[k];
}

template <class T>
constexpr double tail_denominator(int k) {
  constexpr double single[] = {1.0, 0.877166612, 0.366844139, 0.0813768891, 0.0082443303};
  constexpr double wide[] = {1.0,
                             1.6554298325259619,
                             1.3585540466092828,
                             0.71417093836067841,
                             0.26383468013268533,
                             0.071246729199245633,
                             0.014223739613299449,
                             0.0020755122764384798,
                             0.00021265966837043369,
                             1.3913535313505441e-5,
                             4.4686273499691994e-7};
  return is_single<T> ? single[k] : wide[k];
}

/// The tail, even times t, is 0 from here on.
template <class T>
inline constexpr double tail_limit = is_single<T> ? 15 : 39;

/// The probability beyond t is e^(-t^2 / 2) q / divisor / 2, for t from 0 to the limit. With divisor / q as
/// 1 + t + t p / q, the rounding errors of the polynomials p and q touch only a small term.
template <class T>
struct NormalTail {
  Batch<T> q;
  Batch<T> t_q;
  Batch<T> divisor;

  explicit NormalTail(Batch<T> t) {
    constexpr int degree = is_single<T> ? 4 : 10;
    q = polynomial<tail_denominator<T>, 0, degree>(t);
    t_q = t * q;
    // In this order gelu stays within 4 ULP for every float32; with q added first it does not.
    divisor = mul_add(t, polynomial<tail_numerator<T>, 0, degree>(t), t_q) + q;
  }
};

/// erf(x) / x - 1 is the sum of these times x^2k.
constexpr double erf_coefficient(int k) {
  if (k == 0) return 0.1283791670955126;
  return (k % 2 == 0 ? 1 : -1) * 1.1283791670955126 * inverse_factorial(k) / (2 * k + 1);
}

template <class T>
Batch<T> vector_erf(Batch<T> x) {
  const Batch<T> size = at_most(xsimd::abs(x), 6);
  const Batch<T> square = size * size;
  constexpr int terms = is_single<T> ? 7 : 14;
  const Batch<T> near_zero = mul_add(size, polynomial<erf_coefficient, 0, terms>(square), size);
  const NormalTail<T> tail(size * splat<T>(1.4142135623730951));
  const Batch<T> further = splat<T>(1) - Exponential<T>(-square).times(tail.q / tail.divisor);
  return signed_like(xsimd::select(size < splat<T>(0.75), near_zero, further), x);
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
