#pragma once

#include <subgrad/core/kernels/isa/simd.hpp>

namespace subgrad::detail::kernels {
inline namespace SUBGRAD_THIS_ISA {

/// The sum of r^(k - First) / k! for k from `First` to `Last`.
template <int First, int Last, class T>
Batch<T> exp_series(Batch<T> r) {
  constexpr T coefficient = [] {
    double factorial = 1;
    for (int k = 2; k <= First; ++k) factorial *= k;
    return static_cast<T>(1 / factorial);
  }();
  if constexpr (First == Last) {
    return Batch<T>(coefficient);
  } else {
    return xsimd::fma(exp_series<First + 1, Last>(r), r, Batch<T>(coefficient));
  }
}

/// e^x, as 2^n e^r with |r| <= ln(2) / 2. xsimd's own overflows early and flushes subnormal results to 0.
template <class T>
Batch<T> vector_exp(Batch<T> x) {
  using B = Batch<T>;
  constexpr bool single = std::is_same_v<T, float>;
  using Bits = Raw<std::conditional_t<single, uint32_t, uint64_t>>;
  constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
  constexpr T bias = std::numeric_limits<T>::max_exponent - 1;
  // Adding this rounds to an integer, which then stands in the low bits.
  constexpr T shift = single ? 0x1.8p23 : 0x1.8p52;
  // ln(2) in two parts, the first so short that n times it is exact.
  constexpr double ln2_high = single ? 0x1.62e4p-1 : 0x1.62e42feep-1;
  constexpr double ln2_low = single ? 1.428606820309417e-6 : 1.9082149292705877e-10;

  const auto vanishes = x < B(T(single ? -104 : -746));
  const B highest(T(single ? 89 : 710));
  x = xsimd::select(vanishes, B(T{0}), xsimd::select(x > highest, highest, x));
  const B n = xsimd::fma(x, B(T(1.4426950408889634)), B(shift)) - B(shift);
  const B r = xsimd::fma(n, B(T(-ln2_low)), xsimd::fma(n, B(T(-ln2_high)), x));

  // 2^n in two factors, since it need not be a normal number itself.
  const auto power_of_two = [](B shifted) {
    return from_raw<T>(__builtin_bit_cast(Bits, raw(shifted)) << fraction_bits);
  };
  const B half = xsimd::fma(n, B(T{0.5}), B(shift + bias));
  const B rest = n - (half - B(shift + bias)) + B(shift + bias);
  constexpr int degree = single ? 7 : 13;
  const B result = exp_series<0, degree>(r) * power_of_two(half) * power_of_two(rest);
  return xsimd::select(vanishes, B(T{0}), result);
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels
