// The activations that need no exponential, and their gradients.

#include <subgrad/core/kernels/cpu/isa/float_parts.hpp>
#include <subgrad/core/kernels/cpu/isa/map_loop.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class T>
Batch<T> zero_where(xsimd::batch_bool<T> condition, Batch<T> x) {
  return xsimd::select(condition, splat<T>(0), x);
}

template <class T>
Batch<T> hardsigmoid(Batch<T> x) {
  return at_most(at_least(x + splat<T>(3), 0), 6) * splat<T>(1.0 / 6);
}

template <class T>
Batch<T> hardswish_gradient(Batch<T> x, Batch<T> g) {
  const Batch<T> between = g * ((x + splat<T>(1.5)) * splat<T>(1.0 / 3));
  return xsimd::select(x >= splat<T>(3), g, zero_where(x <= splat<T>(-3), between));
}

template <class T>
Batch<T> softsign(Batch<T> x) {
  const Batch<T> size = at_most(xsimd::abs(x), 0x1p60);
  return signed_like(size / (size + splat<T>(1)), x);
}

template <class T>
Batch<T> softsign_gradient(Batch<T> x, Batch<T> g) {
  const Batch<T> share = splat<T>(1) / (xsimd::abs(x) + splat<T>(1));
  return g * share * share;
}

}  // namespace

template <>
MapLoop rectifier_loop<this_isa>(Elementwise op, DType compute) {
  switch (op) {
    case Elementwise::threshold:
      return float_loop<4>(compute,
                           [](auto x, auto limit, auto value, auto y) { return xsimd::select(x <= limit, value, y); });
    case Elementwise::softshrink:
      return float_loop<2>(
          compute, [](auto x, auto limit) { return zero_where(xsimd::abs(x) <= limit, x - signed_like(limit, x)); });
    case Elementwise::hardsigmoid:
      return float_loop<1>(compute, [](auto x) { return hardsigmoid(x); });
    case Elementwise::hardswish:
      return float_loop<1>(compute, [](auto x) { return at_least(x, -3) * hardsigmoid(x); });
    case Elementwise::softsign:
      return float_loop<1>(compute, [](auto x) { return softsign(x); });
    case Elementwise::pass_inside:
      return float_loop<4>(compute,
                           [](auto x, auto low, auto high, auto g) { return zero_where((x <= low) | (x >= high), g); });
    case Elementwise::pass_outside:
      return float_loop<3>(compute, [](auto x, auto limit, auto g) { return zero_where(xsimd::abs(x) <= limit, g); });
    case Elementwise::hardsigmoid_gradient:
      return float_loop<2>(compute, []<class T>(Batch<T> x, Batch<T> g) {
        return zero_where(xsimd::abs(x) >= splat<T>(3), g * splat<T>(1.0 / 6));
      });
    case Elementwise::hardswish_gradient:
      return float_loop<2>(compute, [](auto x, auto g) { return hardswish_gradient(x, g); });
    case Elementwise::softsign_gradient:
      return float_loop<2>(compute, [](auto x, auto g) { return softsign_gradient(x, g); });
    case Elementwise::leak_gradient:
      return float_loop<2>(compute, []<class T>(Batch<T> x, Batch<T> g) { return zero_where(x > splat<T>(0), x * g); });
    default:
      return nullptr;
  }
}

}  // namespace subgrad::detail::kernels::cpu
