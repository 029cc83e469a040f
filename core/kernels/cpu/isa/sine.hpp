#pragma once

#include <subgrad/core/kernels/cpu/elementwise/huge_angles.hpp>
#include <subgrad/core/kernels/cpu/isa/float_parts.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

constexpr double sine_coefficient(int k) { return (k % 2 == 0 ? 1 : -1) * inverse_factorial(2 * k + 1); }
constexpr double cosine_coefficient(int k) { return (k % 2 == 0 ? 1 : -1) * inverse_factorial(2 * k); }

/// x - n pi / 2, for n below 2^20. It works in float64, with pi / 2 in parts so short that n times them is exact.
template <class T>
Batch<T> less_quarter_turns(Batch<T> x, Batch<T> n) {
  using Wide = Raw<double, lanes<T>>;
  const Wide turns = __builtin_convertvector(raw(n), Wide);
  Wide rest = __builtin_convertvector(raw(x), Wide) - turns * 0x1.921fb544p+0;
  if constexpr (is_single<T>) {
    rest -= turns * 0x1.0b4611a626331p-34;
  } else {
    rest = rest - turns * 0x1.0b4611a6p-34 - turns * 0x1.3198a2ep-69 - turns * 0x1.b839a252049c1p-104;
  }
  return from_raw<T>(__builtin_convertvector(rest, Raw<T>));
}

/// From this size on, an angle needs more digits of pi.
template <class T>
inline constexpr T huge_angle = is_single<T> ? 0x1p17 : 0x1p20;

/// Replaces the lanes of `y` whose `x` is huge by `exact` of it.
template <class T>
[[gnu::noinline, gnu::cold]] Batch<T> with_huge_angles(Batch<T> y, Batch<T> x, double (*exact)(double)) {
  Raw<T> result = raw(y);
  for (int lane = 0; lane < lanes<T>; ++lane) {
    const double angle = raw(x)[lane];
    if (__builtin_fabs(angle) > huge_angle<T>) result[lane] = static_cast<T>(exact(angle));
  }
  return from_raw<T>(result);
}

/// An angle as a number of quarter turns, which stands in the low bits of `turns`, and the sine and cosine of the rest.
template <class T>
struct ReducedAngle {
  Batch<T> turns;
  Batch<T> sine;
  Batch<T> cosine;

  explicit ReducedAngle(Batch<T> size)
      : turns(mul_add(size, splat<T>(0.6366197723675814), splat<T>(integer_shift<T>))) {
    const Batch<T> r = less_quarter_turns(size, turns - splat<T>(integer_shift<T>));
    const Batch<T> z = r * r;
    constexpr int terms = is_single<T> ? 4 : 8;
    sine = mul_add(r * z, polynomial<sine_coefficient, 1, terms>(z), r);
    cosine = polynomial<cosine_coefficient, 0, terms + 1>(z);
  }

  /// The sine of the angle plus `Quarters` pi / 2.
  template <int Quarters>
  Batch<T> turned_sine() const {
    const auto quadrant = bits_of(turns) + Quarters;
    const auto odd = -(quadrant & 1);
    const auto sign = quadrant >> 1 << (8 * sizeof(T) - 1);
    return from_raw<T>(((bits_of(cosine) & odd) | (bits_of(sine) & ~odd)) ^ sign);
  }
};

/// sin(x + Quarters pi / 2): the sine for 0, and the cosine for 1.
template <int Quarters, class T>
Batch<T> vector_sine(Batch<T> x) {
  const Batch<T> size = xsimd::abs(x);
  Batch<T> y = ReducedAngle<T>(size).template turned_sine<Quarters>();
  if constexpr (Quarters == 0) y = y ^ (x & splat<T>(-0.0));
  const auto exact = Quarters == 1 ? huge_cosine : huge_sine;
  return xsimd::any(size > splat<T>(huge_angle<T>)) ? with_huge_angles(y, x, exact) : y;
}

template <class T>
Batch<T> vector_tan(Batch<T> x) {
  const Batch<T> size = xsimd::abs(x);
  const ReducedAngle<T> reduced(size);
  const Batch<T> y = (reduced.template turned_sine<0>() / reduced.template turned_sine<1>()) ^ (x & splat<T>(-0.0));
  return xsimd::any(size > splat<T>(huge_angle<T>)) ? with_huge_angles(y, x, huge_tangent) : y;
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
