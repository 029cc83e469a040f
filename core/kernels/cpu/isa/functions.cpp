#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/isa/arcs.hpp>
#include <subgrad/core/kernels/cpu/isa/log.hpp>
#include <subgrad/core/kernels/cpu/isa/map_loop.hpp>
#include <subgrad/core/kernels/cpu/isa/normal.hpp>
#include <subgrad/core/kernels/cpu/isa/sine.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// log(x) at twice the precision, since a power multiplies its error by up to the range of the exponents.
template <class T>
Doubled<T> precise_log(Batch<T> x) {
  const auto [exponent, f] = log_parts(x);
  const Doubled<T> divisor = exact_sum(splat<T>(2), f);
  const Batch<T> inverse = splat<T>(1) / divisor.high;
  const Batch<T> rough = f * inverse;
  const Doubled<T> back = divisor * rough;
  const Doubled<T> s{rough, (f - back.high - back.low) * inverse};
  const Doubled<T> z = s * s;
  constexpr int terms = is_single<T> ? 5 : 12;
  Doubled<T> factor = Doubled<T>::constant(2.0 / 3, 3.700743415417188e-17);
  factor = factor + Doubled<T>{z.high * polynomial<log_coefficient, 2, terms>(z.high), splat<T>(0)};
  const Doubled<T> of_fraction = Doubled<T>{s.high + s.high, s.low + s.low} + factor * (z * s);
  const Doubled<T> sum = of_fraction + Doubled<T>{exponent * splat<T>(ln2_high<T>), exponent * splat<T>(ln2_low<T>)};
  return exact_sum(sum.high, sum.low);
}

/// Whether the non-negative `x` is a whole number.
template <class T>
xsimd::batch_bool<T> is_whole(Batch<T> x) {
  const Batch<T> shift = splat<T>(integer_shift<T> / 1.5);
  return (x >= shift) | (x + shift - shift == x);
}

/// x^y, with the special values of C's `pow`.
template <class T>
Batch<T> vector_pow(Batch<T> x, Batch<T> y) {
  const Batch<T> zero = splat<T>(0);
  const Batch<T> one = splat<T>(1);
  const Batch<T> size = xsimd::abs(x);
  const Doubled<T> logarithm = precise_log(size);
  const Batch<T> rough = with_log_limits(size, logarithm.high) * y;
  const auto in_range = xsimd::abs(rough) < splat<T>(decay_limit<T>);
  const Batch<T> beyond = xsimd::select(rough < zero, zero, rough * splat<T>(infinity<T>));
  Batch<T> power = Exponential<T>(logarithm * xsimd::select(in_range, y, zero)).value();
  power = xsimd::select(in_range, power, beyond);
  power = xsimd::select((y == zero) | (x == one) | ((x == -one) & (y == y)), one, power);

  const auto whole = is_whole(xsimd::abs(y));
  const auto even = is_whole(xsimd::abs(y) * splat<T>(0.5));
  constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();
  const auto has_no_root = (x < zero) & (size < splat<T>(infinity<T>));
  return xsimd::select(whole, xsimd::select(even, power, signed_like(power, x)),
                       xsimd::select(has_no_root, splat<T>(not_a_number), power));
}

template <class T>
Batch<T> vector_logaddexp(Batch<T> x, Batch<T> y) {
  return xsimd::max(x, y) + softplus_excess(xsimd::select(x == y, splat<T>(0), x - y));
}

template <class T>
Batch<T> logaddexp_gradient(Batch<T> x, Batch<T> y, Batch<T> g) {
  const Batch<T> at_tie = xsimd::select(x == splat<T>(-infinity<T>), x, splat<T>(0));
  return times_sigmoid(xsimd::select(x == y, at_tie, x - y), g);
}

}  // namespace

template <>
MapLoop function_loop<this_isa>(Elementwise op, DType compute) {
  switch (op) {
    case Elementwise::exp:
      return float_loop<1>(compute, [](auto x) { return vector_exp(x); });
    case Elementwise::expm1:
      return float_loop<1>(compute, [](auto x) { return vector_expm1(x); });
    case Elementwise::log:
      return float_loop<1>(compute, [](auto x) { return vector_log(x); });
    case Elementwise::log1p:
      return float_loop<1>(compute, [](auto x) { return vector_log1p(x); });
    case Elementwise::sin:
      return float_loop<1>(compute, [](auto x) { return vector_sine<0>(x); });
    case Elementwise::cos:
      return float_loop<1>(compute, [](auto x) { return vector_sine<1>(x); });
    case Elementwise::asin:
      return float_loop<1>(compute, [](auto x) { return vector_asin(x); });
    case Elementwise::acos:
      return float_loop<1>(compute, [](auto x) { return vector_acos(x); });
    case Elementwise::atan:
      return float_loop<1>(compute, [](auto x) { return vector_atan(x); });
    case Elementwise::tanh:
      return float_loop<1>(compute, [](auto x) { return vector_tanh(x); });
    case Elementwise::erf:
      return float_loop<1>(compute, [](auto x) { return vector_erf(x); });
    case Elementwise::pow:
      return float_loop<2>(compute, [](auto x, auto y) { return vector_pow(x, y); });
    case Elementwise::logaddexp:
      return float_loop<2>(compute, [](auto x, auto y) { return vector_logaddexp(x, y); });
    case Elementwise::logaddexp_gradient:
      return float_loop<3>(compute, [](auto x, auto y, auto g) { return logaddexp_gradient(x, y, g); });
    default:
      return nullptr;
  }
}

}  // namespace subgrad::detail::kernels::cpu
