// The functions that models seldom spend their time in. Each is compiled once, and not into every step of its loop.

#include <subgrad/core/kernels/cpu/isa/arcs.hpp>
#include <subgrad/core/kernels/cpu/isa/gamma.hpp>
#include <subgrad/core/kernels/cpu/isa/hyperbolic.hpp>
#include <subgrad/core/kernels/cpu/isa/map_loop.hpp>
#include <subgrad/core/kernels/cpu/isa/normal.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The logarithm to the base whose value at e is `of_e`. Its value at 2 comes in two parts, of which an exponent times
/// the first is exact.
template <class T>
Batch<T> scaled_log(Batch<T> x, double of_e, double of_two_high, double of_two_low) {
  const auto [exponent, fraction] = log_parts(x);
  const Batch<T> natural = log_of(LogParts<T>{splat<T>(0), fraction}, splat<T>(0));
  const Batch<T> rest = mul_add(natural, splat<T>(of_e), exponent * splat<T>(of_two_low));
  return with_log_limits(x, mul_add(exponent, splat<T>(of_two_high), rest));
}

template <class T>
Batch<T> vector_atan2(Batch<T> y, Batch<T> x) {
  const Batch<T> zero = splat<T>(0);
  const Batch<T> one = splat<T>(1);
  const Batch<T> rise = xsimd::abs(y);
  const Batch<T> run = xsimd::abs(x);
  const auto steep = rise > run;
  const Batch<T> ratio = xsimd::select(steep, run, rise) / xsimd::select(steep, rise, run);
  // Two zeros or two infinities have no quotient.
  const Batch<T> arc = vector_atan(xsimd::select(rise == run, xsimd::select(run == zero, zero, one), ratio));
  const Batch<T> acute = xsimd::select(steep, splat<T>(std::numbers::pi / 2) - arc, arc);
  return signed_like(xsimd::select(signed_like(one, x) < zero, splat<T>(std::numbers::pi) - acute, acute), y);
}

template <class T>
Batch<T> vector_hypot(Batch<T> x, Batch<T> y) {
  constexpr double edge = is_single<T> ? 0x1p50 : 0x1p450;
  constexpr double shift = is_single<T> ? 0x1p100 : 0x1p700;
  const Batch<T> size = xsimd::abs(x) + xsimd::abs(y);
  const auto by_size = [&](double of_huge, double of_tiny) {
    return xsimd::select(size > splat<T>(edge), splat<T>(of_huge),
                         xsimd::select(size < splat<T>(1 / edge), splat<T>(of_tiny), splat<T>(1)));
  };
  const Batch<T> a = x * by_size(1 / shift, shift);
  const Batch<T> b = y * by_size(1 / shift, shift);
  const Batch<T> endless = splat<T>(infinity<T>);
  return xsimd::select((xsimd::abs(x) == endless) | (xsimd::abs(y) == endless), endless,
                       xsimd::sqrt(mul_add(a, a, b * b)) * by_size(shift, 1 / shift));
}

/// erfc(x) e^(x^2), for an x from 0 to where erfc vanishes.
template <class T>
Batch<T> scaled_erfc(Batch<T> x) {
  const NormalTail<T> tail(x * splat<T>(std::numbers::sqrt2));
  return tail.q / tail.divisor;
}

template <class T>
Batch<T> vector_erfc(Batch<T> x) {
  const Batch<T> size = at_most(xsimd::abs(x), tail_limit<T> / std::numbers::sqrt2);
  const Batch<T> tail = Exponential<T>(exact_product(size, splat<T>(0) - size)).times(scaled_erfc(size));
  return xsimd::select(x < splat<T>(0), splat<T>(2) - tail, tail);
}

/// Starts from Winitzki's closed form, which has nearly three digits, and corrects it by the Taylor series of erfinv.
template <class T>
Batch<T> vector_erfinv(Batch<T> x) {
  constexpr double a = 0.147;
  const Batch<T> zero = splat<T>(0);
  const Batch<T> one = splat<T>(1);
  const Batch<T> slope_at_zero = splat<T>(0.886226925452758);
  const Batch<T> size = xsimd::abs(x);
  const Batch<T> w = zero - vector_log((one - size) * (one + size));
  const Batch<T> b = mul_add(w, splat<T>(-0.5), splat<T>(2 / (std::numbers::pi * a)));
  const Batch<T> c = w * splat<T>(1 / a);
  Batch<T> y =
      xsimd::select(size < splat<T>(0.05), size * slope_at_zero, xsimd::sqrt(c / (xsimd::sqrt(mul_add(b, b, c)) + b)));
  for (int step = 0; step < (is_single<T> ? 1 : 2); ++step) {
    const Batch<T> z = y * y;
    const Batch<T> growth = Exponential<T>(z).value();
    // What erf(y) falls short by, times e^(y^2).
    const Batch<T> near_zero = (size - y - y * polynomial < erf_coefficient, 0, is_single<T> ? 7 : 14 > (z)) * growth;
    const Batch<T> further = mul_add(size - one, growth, scaled_erfc(y));
    const Batch<T> d = xsimd::select(y < splat<T>(0.75), near_zero, further) * slope_at_zero;
    const Batch<T> third = mul_add(z, splat<T>(4.0 / 3), splat<T>(1.0 / 3));
    const Batch<T> fourth = y * mul_add(z, splat<T>(2), splat<T>(7.0 / 6));
    y = mul_add(d, mul_add(d, mul_add(d, mul_add(d, fourth, third), y), one), y);
  }
  return signed_like(xsimd::select(size == one, splat<T>(infinity<T>), y), x);
}

/// g times `slope`, which is sinh or cosh of x. Where that has overflowed, it is applied in two halves.
template <class T>
Batch<T> times_growth(Batch<T> x, Batch<T> slope, Batch<T> g) {
  const auto overflows = (xsimd::abs(slope) == splat<T>(infinity<T>)) & (xsimd::abs(x) < splat<T>(infinity<T>));
  if (!xsimd::any(overflows)) return g * slope;
  const Batch<T> root = xsimd::select(g == splat<T>(0), g, half_growth(x * splat<T>(0.5)));
  return xsimd::select(overflows, g * root * signed_like(root + root, slope), g * slope);
}

template <class F, class T, class... Batches>
[[gnu::noinline, gnu::flatten]] Batch<T> call_apart(Batch<T> x, Batches... more) {
  return F{}(x, more...);
}

/// A `float_loop` that calls `f` for each batch.
template <size_t Inputs, class F>
MapLoop calling_loop(DType compute, F /*f*/) {
  return float_loop<Inputs>(compute, [](auto... x) { return call_apart<F>(x...); });
}

}  // namespace

template <>
MapLoop special_loop<this_isa>(Elementwise op, DType compute) {
  switch (op) {
    case Elementwise::log2:
      return calling_loop<1>(compute, [](auto x) { return scaled_log(x, std::numbers::log2e, 1, 0); });
    case Elementwise::log10:
      return calling_loop<1>(
          compute, [](auto x) { return scaled_log(x, std::numbers::log10e, 0x1.344p-2, 4.605038981195214e-6); });
    case Elementwise::tan:
      return calling_loop<1>(compute, [](auto x) { return vector_tan(x); });
    case Elementwise::sinh:
      return calling_loop<1>(compute, [](auto x) { return vector_sinh(x); });
    case Elementwise::cosh:
      return calling_loop<1>(compute, [](auto x) { return vector_cosh(x); });
    case Elementwise::asinh:
      return calling_loop<1>(compute, [](auto x) { return vector_asinh(x); });
    case Elementwise::acosh:
      return calling_loop<1>(compute, [](auto x) { return vector_acosh(x); });
    case Elementwise::atanh:
      return calling_loop<1>(compute, [](auto x) { return vector_atanh(x); });
    case Elementwise::tanhshrink:
      return calling_loop<1>(compute, [](auto x) { return vector_tanhshrink(x); });
    case Elementwise::erfc:
      return calling_loop<1>(compute, [](auto x) { return vector_erfc(x); });
    case Elementwise::erfinv:
      return calling_loop<1>(compute, [](auto x) { return vector_erfinv(x); });
    case Elementwise::lgamma:
      return calling_loop<1>(compute, [](auto x) { return vector_lgamma(x); });
    case Elementwise::atan2:
      return calling_loop<2>(compute, [](auto y, auto x) { return vector_atan2(y, x); });
    case Elementwise::hypot:
      return calling_loop<2>(compute, [](auto x, auto y) { return vector_hypot(x, y); });
    case Elementwise::polygamma:
      return calling_loop<3>(
          compute, [](auto x, auto n, auto g) { return vector_polygamma(x, static_cast<int>(first_lane(n)), g); });
    case Elementwise::sinh_gradient:
      return calling_loop<2>(compute, [](auto x, auto g) { return times_growth(x, vector_cosh(x), g); });
    case Elementwise::cosh_gradient:
      return calling_loop<2>(compute, [](auto x, auto g) { return times_growth(x, vector_sinh(x), g); });
    default:
      return nullptr;
  }
}

}  // namespace subgrad::detail::kernels::cpu
