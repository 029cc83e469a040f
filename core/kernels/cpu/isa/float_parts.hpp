#pragma once

// What the vector math is built from: the bits of a float, polynomials, and sums and products without rounding error.

#include <subgrad/core/kernels/cpu/isa/simd.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

template <class T>
inline constexpr bool is_single = std::is_same_v<T, float>;
template <class T>
inline constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
template <class T>
inline constexpr int exponent_bias = std::numeric_limits<T>::max_exponent - 1;
/// Adding this rounds to an integer, which then stands in the low bits.
template <class T>
inline constexpr T integer_shift = is_single<T> ? 0x1.8p23 : 0x1.8p52;

// ln(2) in two parts, the first so short that an exponent times it is exact.
template <class T>
inline constexpr double ln2_high = is_single<T> ? 0x1.62e4p-1 : 0x1.62e42feep-1;
template <class T>
inline constexpr double ln2_low = is_single<T> ? 1.428606820309417e-6 : 1.9082149292705877e-10;

/// A constant in every lane.
template <class T>
Batch<T> splat(double value) {
  return Batch<T>(static_cast<T>(value));
}

template <class T>
auto bits_of(Batch<T> x) {
  return __builtin_bit_cast(Raw<std::conditional_t<is_single<T>, uint32_t, uint64_t>>, x.data);
}

/// The non-negative `size` with the sign of `x`.
template <class T>
Batch<T> signed_like(Batch<T> size, Batch<T> x) {
  return size | (x & splat<T>(-0.0));
}

// Both keep a NaN, which xsimd's min and max need not. GCC makes two instructions of the portable form.
template <class T>
Batch<T> at_most(Batch<T> x, double limit) {
#ifdef __AVX512F__
  if constexpr (is_single<T>) return _mm512_min_ps(splat<T>(limit), x);
#endif
  return xsimd::select(x > splat<T>(limit), splat<T>(limit), x);
}
template <class T>
Batch<T> at_least(Batch<T> x, double limit) {
#ifdef __AVX512F__
  if constexpr (is_single<T>) return _mm512_max_ps(splat<T>(limit), x);
#endif
  return xsimd::select(x < splat<T>(limit), splat<T>(limit), x);
}

/// Whether `x` is finite and has all its digits: neither 0 nor subnormal.
template <class T>
xsimd::batch_bool<T> is_normal(Batch<T> x) {
  constexpr T least = std::numeric_limits<T>::min();
  return (xsimd::abs(x) >= splat<T>(least)) & (xsimd::abs(x) < splat<T>(infinity<T>));
}

/// The sum of `Coefficient(k)` x^(k - First) for k from `First` to `Last`.
template <double (*Coefficient)(int), int First, int Last, class T>
Batch<T> polynomial(Batch<T> x) {
  constexpr double coefficient = Coefficient(First);
  if constexpr (First == Last) {
    return splat<T>(coefficient);
  } else {
    return mul_add(polynomial<Coefficient, First + 1, Last>(x), x, splat<T>(coefficient));
  }
}

constexpr double inverse_factorial(int k) {
  double factorial = 1;
  for (int i = 2; i <= k; ++i) factorial *= i;
  return 1 / factorial;
}

/// A number at twice the precision of `T`, as a sum whose second term is tiny beside the first.
template <class T>
struct Doubled {
  Batch<T> high;
  Batch<T> low;

  /// A constant, given as the nearest double and what that misses.
  static Doubled constant(double value, double rest) {
    return {splat<T>(value), splat<T>(value - static_cast<T>(value) + rest)};
  }
};

template <class T>
Doubled<T> exact_sum(Batch<T> a, Batch<T> b) {
  const Batch<T> sum = a + b;
  const Batch<T> of_b = sum - a;
  return {sum, (a - (sum - of_b)) + (b - of_b)};
}

template <class T>
Doubled<T> exact_product(Batch<T> a, Batch<T> b) {
  const Batch<T> product = a * b;
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  return {product, mul_add(a, b, from_raw<T>(-raw(product)))};
#else
  constexpr int cut = fraction_bits<T> / 2 + 1;
  const Batch<T> a_high = from_raw<T>(bits_of(a) >> cut << cut);
  const Batch<T> b_high = from_raw<T>(bits_of(b) >> cut << cut);
  const Batch<T> a_low = a - a_high;
  const Batch<T> b_low = b - b_high;
  return {product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low};
#endif
}

template <class T>
Doubled<T> operator+(Doubled<T> a, Doubled<T> b) {
  const Doubled<T> sum = exact_sum(a.high, b.high);
  return {sum.high, sum.low + (a.low + b.low)};
}

template <class T>
Doubled<T> operator*(Doubled<T> a, Batch<T> b) {
  const Doubled<T> product = exact_product(a.high, b);
  return {product.high, mul_add(a.low, b, product.low)};
}

template <class T>
Doubled<T> operator*(Doubled<T> a, Doubled<T> b) {
  const Doubled<T> product = a * b.high;
  return {product.high, mul_add(a.high, b.low, product.low)};
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
