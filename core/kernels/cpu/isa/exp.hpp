#pragma once

// The exponential and its relatives. xsimd's own exp overflows early and flushes subnormal results to 0.

#include <subgrad/core/kernels/cpu/isa/float_parts.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

/// e^x as 2^n (1 + fraction), for a finite x not far outside the range of the results.
template <class T>
class Exponential {
 public:
  explicit Exponential(Batch<T> x)
      : shifted_(shifted_exponent(x)), fraction_(series(less_n(ln2_low<T>, less_n(ln2_high<T>, x)))) {}
  explicit Exponential(Doubled<T> x)
      : shifted_(shifted_exponent(x.high)),
        fraction_(series(less_n(ln2_high<T>, x.high) + less_n(ln2_low<T>, x.low))) {}

  Batch<T> fraction() const { return fraction_; }

  /// 2^(n + Offset), which must be a normal number.
  template <int Offset = 0>
  Batch<T> power_of_two() const {
    return from_raw<T>((bits_of(shifted_) + (exponent_bias<T> + Offset)) << fraction_bits<T>);
  }

  /// `factor` e^x, rounded into the subnormals or to infinity only at the end.
  Batch<T> times(Batch<T> factor) const { return scaled(mul_add(factor, fraction_, factor)); }
  Batch<T> value() const { return scaled(fraction_ + splat<T>(1)); }

 private:
  static Batch<T> shifted_exponent(Batch<T> x) {
    return mul_add(x, splat<T>(1.4426950408889634), splat<T>(integer_shift<T>));
  }
  /// e^r - 1 for |r| <= ln(2) / 2.
  static Batch<T> series(Batch<T> r) {
    constexpr int degree = is_single<T> ? 7 : 13;
    return mul_add(polynomial<inverse_factorial, 2, degree>(r), r * r, r);
  }

  Batch<T> n() const { return shifted_ - splat<T>(integer_shift<T>); }
  Batch<T> less_n(double step, Batch<T> x) const { return mul_add(n(), splat<T>(-step), x); }

  Batch<T> scaled(Batch<T> x) const {
#ifdef __AVX512F__
    if constexpr (is_single<T>) {
      return _mm512_scalef_ps(x, n());
    } else {
      return _mm512_scalef_pd(x, n());
    }
#else
    // 2^n in two factors, since it need not be a normal number itself. The bits above n are shifted out.
    const auto biased = bits_of(shifted_) + 2 * exponent_bias<T>;
    const auto half = biased >> 1;
    return x * from_raw<T>(half << fraction_bits<T>) * from_raw<T>((biased - half) << fraction_bits<T>);
#endif
  }

  Batch<T> shifted_;
  Batch<T> fraction_;
};

/// e^-x, even times x, is 0 from here on.
template <class T>
inline constexpr double decay_limit = is_single<T> ? 112 : 756;
/// e^x is infinite from here on.
template <class T>
inline constexpr double growth_limit = is_single<T> ? 89 : 710;

template <class T>
Batch<T> vector_exp(Batch<T> x) {
  // Masked logits are common, and a product that underflows is slow.
  const auto vanishes = x < splat<T>(-decay_limit<T>);
  const Exponential<T> power(xsimd::select(vanishes, splat<T>(0), at_most(x, growth_limit<T>)));
  return xsimd::select(vanishes, splat<T>(0), power.value());
}

/// e^-|x|.
template <class T>
Exponential<T> decay(Batch<T> x) {
  return Exponential<T>(at_least(x | splat<T>(-0.0), -decay_limit<T>));
}

template <class T>
Batch<T> vector_expm1(Batch<T> x) {
  const Exponential<T> power(at_least(at_most(x, growth_limit<T>), -40));
  // Half of the result first, since 2^n can overflow where the result does not.
  const Batch<T> scale = power.template power_of_two<-1>();
  const Batch<T> half = mul_add(scale, power.fraction(), scale - splat<T>(0.5));
  return xsimd::select(xsimd::abs(x) < splat<T>(0x1p-60), x, half + half);
}

template <class T>
Batch<T> vector_tanh(Batch<T> x) {
  const Batch<T> size = at_most(xsimd::abs(x), 20);
  const Exponential<T> power(size + size);
  const Batch<T> scale = power.power_of_two();
  const Batch<T> less_one = mul_add(scale, power.fraction(), scale - splat<T>(1));
  return signed_like(less_one / (less_one + splat<T>(2)), x);
}

template <class T>
Batch<T> vector_sigmoid(Batch<T> x) {
  const Batch<T> small = decay(x).value();
  return xsimd::select(x < splat<T>(0), small, splat<T>(1)) / (small + splat<T>(1));
}

/// e^(-|x| / 2). A tail e^-|x| is applied as this factor twice, the first time to the upstream gradient, so that it
/// underflows only if their product does.
template <class T>
Batch<T> half_decay(Batch<T> x) {
  return decay(x * splat<T>(0.5)).value();
}

/// g sigmoid(x).
template <class T>
Batch<T> times_sigmoid(Batch<T> x, Batch<T> g) {
  const Batch<T> root = half_decay(x);
  const Batch<T> factor = xsimd::select(x < splat<T>(0), root, splat<T>(1));
  return g * factor * (factor / mul_add(root, root, splat<T>(1)));
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
