#pragma once

// The logarithm and its relatives.

#include <subgrad/core/kernels/cpu/isa/exp.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

/// A positive number as 2^exponent (1 + fraction), with 1 + fraction from sqrt(1/2) to sqrt(2).
template <class T>
struct LogParts {
  Batch<T> exponent;
  Batch<T> fraction;
};

template <class T>
LogParts<T> normal_log_parts(Batch<T> x) {
  const auto one = bits_of(splat<T>(1));
  const auto biased = (bits_of(x) + (one - bits_of(splat<T>(0.7071067811865476)))) >> fraction_bits<T>;
  const Batch<T> shift = splat<T>(integer_shift<T>);
  return {from_raw<T>(bits_of(shift) + biased - exponent_bias<T>) - shift,
          from_raw<T>(bits_of(x) - (biased << fraction_bits<T>)+one) - splat<T>(1)};
}

/// Also for subnormal numbers.
template <class T>
LogParts<T> log_parts(Batch<T> x) {
  constexpr T smallest_normal = std::numeric_limits<T>::min();
  const auto tiny = x < splat<T>(smallest_normal);
  const LogParts<T> parts = normal_log_parts(x * xsimd::select(tiny, splat<T>(0x1p54), splat<T>(1)));
  return {parts.exponent - xsimd::select(tiny, splat<T>(54), splat<T>(0)), parts.fraction};
}

/// log(1 + f) is the sum of these times s^(2k + 1), for s = f / (2 + f).
constexpr double log_coefficient(int k) { return 2.0 / (2 * k + 1); }

/// The logarithm of the parts, plus a tiny `correction`.
template <class T>
Batch<T> log_of(LogParts<T> x, Batch<T> correction) {
  const Batch<T> f = x.fraction;
  const Batch<T> s = f / (f + splat<T>(2));
  const Batch<T> z = s * s;
  constexpr int terms = is_single<T> ? 4 : 10;
  // The first term, 2s, is f - s f, in which the rounding of s counts for little.
  const Batch<T> rest = mul_add(s, z * polynomial<log_coefficient, 1, terms>(z) - f,
                                mul_add(x.exponent, splat<T>(ln2_low<T>), correction));
  return mul_add(x.exponent, splat<T>(ln2_high<T>), f + rest);
}

/// `logarithm` where `x` is positive and finite, and elsewhere what the logarithm of `x` is.
template <class T>
Batch<T> with_log_limits(Batch<T> x, Batch<T> logarithm) {
  constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();
  const Batch<T> below = xsimd::select(x == splat<T>(0), splat<T>(-infinity<T>), splat<T>(not_a_number));
  return xsimd::select(x > splat<T>(0), xsimd::select(x < splat<T>(infinity<T>), logarithm, x), below);
}

template <class T>
Batch<T> vector_log(Batch<T> x) {
  return with_log_limits(x, log_of(log_parts(x), splat<T>(0)));
}

/// log(1 + x) for a finite x above -1.
template <class T>
Batch<T> finite_log1p(Batch<T> x) {
  const Batch<T> sum = x + splat<T>(1);
  return log_of(normal_log_parts(sum), (x - (sum - splat<T>(1))) / sum);
}

template <class T>
Batch<T> vector_log1p(Batch<T> x) {
  return xsimd::select(x == splat<T>(0), x, with_log_limits(x + splat<T>(1), finite_log1p(x)));
}

/// log(1 + e^-|x|): how far softplus is above relu.
template <class T>
Batch<T> softplus_excess(Batch<T> x) {
  return finite_log1p(decay(x).value());
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
