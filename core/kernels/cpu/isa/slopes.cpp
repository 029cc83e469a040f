// The gradients of functions whose slope can leave the range of a float, or cannot be told from a rounded result.

#include <subgrad/core/kernels/cpu/isa/exp.hpp>
#include <subgrad/core/kernels/cpu/isa/log.hpp>
#include <subgrad/core/kernels/cpu/isa/map_loop.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// `fast` in the lanes where it `serves`. Only if there are others is `exact()` called, or its inputs read.
template <class T, class Exact>
Batch<T> fast_or(xsimd::batch_bool<T> serves, Batch<T> fast, Exact exact) {
  return xsimd::all(serves) ? fast : xsimd::select(serves, fast, exact());
}

/// `f` of each lane, in a type whose exponents hold any product of a few values of `T`.
template <class T, class F, class... Batches>
[[gnu::noinline]] Batch<T> in_wider_type(F f, Batches... inputs) {
  using Wider = std::conditional_t<is_single<T>, double, long double>;
  Raw<T> results{};
  for (int lane = 0; lane < lanes<T>; ++lane)
    results[lane] = static_cast<T>(f(static_cast<Wider>(raw(inputs)[lane])...));
  return from_raw<T>(results);
}

double power(double x, double y) { return __builtin_pow(x, y); }
long double power(long double x, long double y) { return __builtin_powl(x, y); }
double logarithm(double x) { return __builtin_log(x); }
long double logarithm(long double x) { return __builtin_logl(x); }

template <class T>
Batch<T> exp_gradient(Batch<T> x, Batch<T> y, Batch<T> g) {
  return fast_or<T>(is_normal(y), g * y, [&] {
    const auto adds_nothing = (g == splat<T>(0)) & (x < splat<T>(infinity<T>));
    const Batch<T> root = vector_exp(xsimd::select(adds_nothing, g, x * splat<T>(0.5)));
    return g * root * root;
  });
}

/// g times the square of `scale` / (2 cosh(x / 2)), which for a scale of 1 is the slope of the sigmoid.
template <class T>
Batch<T> times_bell(Batch<T> x, double scale, Batch<T> g) {
  const Batch<T> root = half_decay(x);
  const Batch<T> factor = root / mul_add(root, root * splat<T>(1 / scale), splat<T>(1 / scale));
  return g * factor * factor;
}

// Next to 1, a result has lost the digits of its distance from 1. Up to these, that costs at most six bits.

template <class T>
Batch<T> tanh_gradient(Batch<T> x, Batch<T> y, Batch<T> g) {
  return fast_or<T>(xsimd::abs(y) <= splat<T>(0.99), g * mul_add(-y, y, splat<T>(1)),
                    [&] { return times_bell(x + x, 2, g); });
}

template <class T>
Batch<T> sigmoid_gradient(Batch<T> x, Batch<T> y, Batch<T> g) {
  return fast_or<T>((y <= splat<T>(0.98)) & (y >= splat<T>(0x1p-120)), g * (y * (splat<T>(1) - y)),
                    [&] { return times_bell(x, 1, g); });
}

/// The larger factor goes first, so that the product stays in range on its way. Far out the slope is the square of that
/// at x / 2, and two large factors each take one of those.
template <class T>
[[gnu::noinline]] Batch<T> gate_gradient(Batch<T> x, Batch<T> y, Batch<T> g) {
  const auto y_is_larger = xsimd::abs(y) > xsimd::abs(g);
  const Batch<T> larger = xsimd::select(y_is_larger, y, g);
  const Batch<T> smaller = xsimd::select(y_is_larger, g, y);
  const auto is_near = (xsimd::abs(x) <= splat<T>(80)) | (xsimd::abs(smaller) <= splat<T>(1));
  return fast_or<T>(is_near, times_bell(x, 1, larger) * smaller,
                    [&] { return times_bell(x * T{0.5}, 1, y) * times_bell(x * T{0.5}, 1, g); });
}

/// Each step moves the upstream gradient the same way, so none overflows unless the last does.
template <class T>
Batch<T> rsqrt_gradient(Batch<T> x, Batch<T> y, Batch<T> g) {
  const Batch<T> root = fast_or<T>(y == y, y, [&] { return splat<T>(1) / xsimd::sqrt(x); });
  return g * (root * splat<T>(-0.5)) * root * root;
}

template <class T>
Batch<T> erf_gradient(Batch<T> x, Batch<T> g) {
  const Batch<T> root = half_decay(x * x);
  return g * root * (root * splat<T>(1.1283791670955126));
}

template <class T>
Batch<T> atan_gradient(Batch<T> x, Batch<T> g) {
  return fast_or<T>(xsimd::abs(x) < splat<T>(0x1p60), g / mul_add(x, x, splat<T>(1)), [&] { return g / x / x; });
}

template <class T>
Batch<T> divisor_gradient(Batch<T> x, Batch<T> y, Batch<T> g) {
  const Batch<T> quotient = x / y;
  const Batch<T> slope = quotient / y;
  return fast_or<T>((is_normal(quotient) & is_normal(slope)) | (x == splat<T>(0)), from_raw<T>(-raw(g * slope)), [&] {
    return in_wider_type<T>([](auto a, auto b, auto c) { return -(c * (a / b / b)); }, x, y, g);
  });
}

/// `lesser_power` is x^(y - 1).
template <class T>
Batch<T> pow_gradient(Batch<T> x, Batch<T> y, Batch<T> g, Batch<T> lesser_power) {
  const Batch<T> zero = splat<T>(0);
  const Batch<T> slope = lesser_power * y;
  // From here on y is even, and y - 1 would be rounded to an even number too.
  constexpr T least_even = 2 / std::numeric_limits<T>::epsilon();
  const auto is_plain = is_normal(lesser_power) & is_normal(slope) & (xsimd::abs(y) < splat<T>(least_even));
  const auto exact = [](auto a, auto b, auto c) {
    return (a < 0 && (b >= least_even || b <= -least_even) ? -power(-a, b - 1) : power(a, b - 1)) * b * c;
  };
  return fast_or<T>(is_plain | (x == zero) | (y == zero), xsimd::select(y == zero, zero, slope * g),
                    [&] { return in_wider_type<T>(exact, x, y, g); });
}

template <class T>
Batch<T> exponent_gradient(Batch<T> x, Batch<T> y, Batch<T> g, Batch<T> result) {
  const Batch<T> zero = splat<T>(0);
  const Batch<T> slope = result * xsimd::select((x == zero) & (y >= zero), zero, vector_log(x));
  return fast_or<T>((is_normal(result) & is_normal(slope)) | (x <= zero) | (x == splat<T>(1)), g * slope, [&] {
    return in_wider_type<T>([](auto a, auto b, auto c) { return c * (power(a, b) * logarithm(a)); }, x, y, g);
  });
}

template <class T>
Batch<T> direction(Batch<T> x, Batch<T> length, Batch<T> root, Batch<T> g) {
  const Batch<T> zero = splat<T>(0);
  const Batch<T> least(std::numeric_limits<T>::min());
  const Batch<T> share = x / length;
  return fast_or<T>(((xsimd::abs(share) >= least) & (length >= least)) | (x == zero),
                    xsimd::select(length == zero, zero, share * g),
                    [&] { return in_wider_type<T>([](auto a, auto b, auto c) { return a / b / b * c; }, x, root, g); });
}

}  // namespace

template <>
MapLoop slope_loop<this_isa>(Elementwise op, DType compute) {
  switch (op) {
    case Elementwise::exp_gradient:
      return float_loop<3>(compute, [](auto x, auto y, auto g) { return exp_gradient(x, y, g); });
    case Elementwise::tanh_gradient:
      return float_loop<3>(compute, [](auto x, auto y, auto g) { return tanh_gradient(x, y, g); });
    case Elementwise::sigmoid_gradient:
      return float_loop<3>(compute, [](auto x, auto y, auto g) { return sigmoid_gradient(x, y, g); });
    case Elementwise::gate_gradient:
      return float_loop<3>(compute, [](auto x, auto y, auto g) { return gate_gradient(x, y, g); });
    case Elementwise::erf_gradient:
      return float_loop<2>(compute, [](auto x, auto g) { return erf_gradient(x, g); });
    case Elementwise::atan_gradient:
      return float_loop<2>(compute, [](auto x, auto g) { return atan_gradient(x, g); });
    case Elementwise::rsqrt_gradient:
      return float_loop<3>(compute, [](auto x, auto y, auto g) { return rsqrt_gradient(x, y, g); });
    case Elementwise::divisor_gradient:
      return float_loop<3>(compute, [](auto x, auto y, auto g) { return divisor_gradient(x, y, g); });
    case Elementwise::pow_gradient:
      return float_loop<4>(compute, [](auto x, auto y, auto g, auto p) { return pow_gradient(x, y, g, p); });
    case Elementwise::exponent_gradient:
      return float_loop<4>(compute, [](auto x, auto y, auto g, auto p) { return exponent_gradient(x, y, g, p); });
    case Elementwise::direction:
      return float_loop<4>(compute,
                           [](auto x, auto length, auto root, auto g) { return direction(x, length, root, g); });
    default:
      return nullptr;
  }
}

}  // namespace subgrad::detail::kernels::cpu
