#pragma once

// The inverses of the sine, the cosine and the tangent.

#include <subgrad/core/kernels/cpu/isa/float_parts.hpp>

#include <numbers>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

/// asin(x) is the sum of these times x^(2k + 1).
constexpr double arcsine_coefficient(int k) {
  double product = 1;
  for (int i = 1; i <= k; ++i) product *= (2 * i - 1) / (2.0 * i);
  return product / (2 * k + 1);
}
constexpr double arctangent_coefficient(int k) { return (k % 2 == 0 ? 1.0 : -1.0) / (2 * k + 1); }

/// An arc whose sine is at most 1/2, where the series is short: asin|x| itself, or for a `large` x half of acos|x|.
template <class T>
struct ShortArc {
  xsimd::batch_bool<T> large;
  Batch<T> angle;
};

template <class T>
ShortArc<T> short_arc(Batch<T> x) {
  const Batch<T> size = xsimd::abs(x);
  const auto large = size > splat<T>(0.5);
  const Batch<T> z = xsimd::select(large, (splat<T>(1) - size) * splat<T>(0.5), size * size);
  const Batch<T> sine = xsimd::select(large, xsimd::sqrt(z), size);
  constexpr int terms = is_single<T> ? 9 : 23;
  return {large, mul_add(sine * z, polynomial<arcsine_coefficient, 1, terms>(z), sine)};
}

template <class T>
Batch<T> vector_asin(Batch<T> x) {
  const auto [large, angle] = short_arc(x);
  return signed_like(xsimd::select(large, splat<T>(std::numbers::pi / 2) - (angle + angle), angle), x);
}

template <class T>
Batch<T> vector_acos(Batch<T> x) {
  const auto [large, angle] = short_arc(x);
  const Batch<T> doubled = angle + angle;
  return xsimd::select(large, xsimd::select(x < splat<T>(0), splat<T>(std::numbers::pi) - doubled, doubled),
                       splat<T>(std::numbers::pi / 2) - signed_like(angle, x));
}

/// The nearest of 0, pi/4 and pi/2, plus an arc of at most pi/8 either way, whose tangent is `t`.
template <class T>
Batch<T> vector_atan(Batch<T> x) {
  const Batch<T> one = splat<T>(1);
  const Batch<T> size = xsimd::abs(x);
  const auto by_range = [&](Batch<T> small, Batch<T> medium, Batch<T> large) {
    return xsimd::select(size > splat<T>(std::numbers::sqrt2 + 1), large,
                         xsimd::select(size > splat<T>(std::numbers::sqrt2 - 1), medium, small));
  };
  const Batch<T> t = by_range(size, size - one, splat<T>(-1)) / by_range(one, size + one, size);
  const Batch<T> z = t * t;
  constexpr int terms = is_single<T> ? 8 : 19;
  const Batch<T> arc = mul_add(t * z, polynomial<arctangent_coefficient, 1, terms>(z), t);
  return signed_like(by_range(splat<T>(0), splat<T>(std::numbers::pi / 4), splat<T>(std::numbers::pi / 2)) + arc, x);
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
