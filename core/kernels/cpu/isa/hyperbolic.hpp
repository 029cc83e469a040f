#pragma once

// The hyperbolic functions and their inverses. tanh is in exp.hpp.

#include <subgrad/core/kernels/cpu/isa/log.hpp>

#include <numbers>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

/// e^|x| / 2, which is finite a little further than e^|x|.
template <class T>
Batch<T> half_growth(Batch<T> x) {
  return Exponential<T>(at_most(xsimd::abs(x), growth_limit<T> + 1)).times(splat<T>(0.5));
}

constexpr double sinh_coefficient(int k) { return inverse_factorial(2 * k + 1); }
constexpr double cosh_coefficient(int k) { return inverse_factorial(2 * k); }
/// x cosh(x) - sinh(x) is the sum of these times x^(2k + 1).
constexpr double shrink_coefficient(int k) { return 2 * k * inverse_factorial(2 * k + 1); }

template <class T>
Batch<T> vector_cosh(Batch<T> x) {
  const Batch<T> half = half_growth(x);
  return half + splat<T>(0.25) / half;
}

template <class T>
Batch<T> vector_sinh(Batch<T> x) {
  const Batch<T> size = xsimd::abs(x);
  const Batch<T> z = size * size;
  constexpr int terms = is_single<T> ? 5 : 9;
  const Batch<T> near_zero = mul_add(size * z, polynomial<sinh_coefficient, 1, terms>(z), size);
  const Batch<T> half = half_growth(x);
  return signed_like(xsimd::select(size < splat<T>(1), near_zero, half - splat<T>(0.25) / half), x);
}

/// x - tanh(x). Near 0 it is a quotient of two series, in which nothing cancels.
template <class T>
Batch<T> vector_tanhshrink(Batch<T> x) {
  const Batch<T> z = x * x;
  constexpr int terms = is_single<T> ? 6 : 11;
  const Batch<T> ratio = polynomial<shrink_coefficient, 1, terms>(z) / polynomial<cosh_coefficient, 0, terms>(z);
  return xsimd::select(z < splat<T>(2), x * (z * ratio), x - vector_tanh(x));
}

/// log(x + root), where root is sqrt(x^2 + 1) or sqrt(x^2 - 1), and `excess` is x + root - 1. Before the square can
/// overflow, the root has become x itself.
template <class T>
Batch<T> log_with_root(Batch<T> x, Batch<T> excess) {
  const auto large = x > splat<T>(0x1p30);
  return vector_log1p(xsimd::select(large, x - splat<T>(1), excess)) +
         xsimd::select(large, splat<T>(std::numbers::ln2), splat<T>(0));
}

template <class T>
Batch<T> vector_asinh(Batch<T> x) {
  const Batch<T> one = splat<T>(1);
  const Batch<T> size = xsimd::abs(x);
  return signed_like(log_with_root(size, size + size * size / (one + xsimd::sqrt(mul_add(size, size, one)))), x);
}

template <class T>
Batch<T> vector_acosh(Batch<T> x) {
  const Batch<T> t = at_least(x, 0) - splat<T>(1);
  return log_with_root(x, t + xsimd::sqrt(mul_add(t, t, t + t)));
}

template <class T>
Batch<T> vector_atanh(Batch<T> x) {
  const Batch<T> size = xsimd::abs(x);
  // Far out the quotient is -2, so the logarithm is NaN for every size above 1.
  return signed_like(vector_log1p((size + size) / (splat<T>(1) - size)) * splat<T>(0.5), x);
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
