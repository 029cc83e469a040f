#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/isa/float_parts.hpp>
#include <subgrad/core/kernels/cpu/isa/folds.hpp>
#include <subgrad/core/kernels/cpu/isa/map_loop.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class T>
Batch<T> absolute(Batch<T> x) {
  if constexpr (std::is_floating_point_v<T>) {
    return xsimd::abs(x);
  } else {
    return from_raw<T>(raw(x) < 0 ? -raw(x) : raw(x));
  }
}

template <class T>
Batch<T> sign(Batch<T> x) {
  const Raw<T> zero{};
  return from_raw<T>(raw(x) > 0 ? zero + 1 : raw(x) < 0 ? zero - 1 : raw(x) + zero);
}

/// Halves go to the even neighbour.
template <class T>
Batch<T> nearest(Batch<T> x) {
  const Batch<T> size = xsimd::abs(x);
  const Batch<T> shift = splat<T>(integer_shift<T> / 1.5);
  return xsimd::select(size < shift, signed_like(size + shift - shift, x), x);
}

template <class T>
Batch<T> rounded_down(Batch<T> x) {
  const Batch<T> near = nearest(x);
  return xsimd::select(near > x, near - splat<T>(1), near);
}

template <class T>
Batch<T> negated(Batch<T> x) {
  return from_raw<T>(-raw(x));
}

/// pow(x, 0.5), which differs from the square root at -0 and -inf.
template <class T>
Batch<T> half_power(Batch<T> x) {
  return xsimd::sqrt(xsimd::select(x == splat<T>(-infinity<T>), splat<T>(infinity<T>), x + splat<T>(0)));
}

template <class T>
Batch<T> finite(Batch<T> x, Batch<T> for_nan, Batch<T> for_highest, Batch<T> for_lowest) {
  const Batch<T> number = xsimd::select(x == x, x, for_nan);
  return xsimd::select(x == splat<T>(infinity<T>), for_highest,
                       xsimd::select(x == splat<T>(-infinity<T>), for_lowest, number));
}

/// By squaring, with wrap-around.
template <class T>
int64_t integer_power(void* destination, const MapInput* inputs, int64_t count) {
  const auto element = [&](int input, int64_t i) {
    return static_cast<const T*>(inputs[input].data)[inputs[input].repeated ? 0 : i];
  };
  for (int64_t i = 0; i < count; ++i) {
    T result = 1;
    for (T base = element(0, i), exponent = element(1, i); exponent > 0; exponent >>= 1, base *= base) {
      if ((exponent & 1) != 0) result *= base;
    }
    static_cast<T*>(destination)[i] = result;
  }
  return 0;
}

}  // namespace

template <>
MapLoop algebra_loop<this_isa>(Elementwise op, DType compute) {
  switch (op) {
    case Elementwise::abs:
      return number_loop<1>(compute, [](auto x) { return absolute(x); });
    case Elementwise::sign:
      return number_loop<1>(compute, [](auto x) { return sign(x); });
    case Elementwise::square:
      return number_loop<1>(compute, []<class T>(Batch<T> x) { return from_raw<T>(raw(x) * raw(x)); });
    case Elementwise::clamp:
      return number_loop<3>(compute,
                            [](auto x, auto low, auto high) { return Min::combine(Max::combine(x, low), high); });
    case Elementwise::integer_power:
      return compute == DType::int32 ? integer_power<int32_t> : integer_power<int64_t>;
    case Elementwise::floor:
      return float_loop<1>(compute, [](auto x) { return rounded_down(x); });
    case Elementwise::ceil:
      return float_loop<1>(compute, [](auto x) { return negated(rounded_down(negated(x))); });
    case Elementwise::round:
      return float_loop<1>(compute, [](auto x) { return nearest(x); });
    case Elementwise::sqrt:
      return float_loop<1>(compute, [](auto x) { return xsimd::sqrt(x); });
    case Elementwise::rsqrt:
      return float_loop<1>(compute, []<class B>(B x) { return B(1.F) / xsimd::sqrt(x); });
    case Elementwise::reciprocal:
      return float_loop<1>(compute, []<class B>(B x) { return B(1.F) / x; });
    case Elementwise::cube:
      return float_loop<1>(compute, [](auto x) { return x * x * x; });
    case Elementwise::inverse_square:
      return float_loop<1>(compute, []<class B>(B x) { return (B(1.F) / x) * (B(1.F) / x); });
    case Elementwise::half_power:
      return float_loop<1>(compute, [](auto x) { return half_power(x); });
    case Elementwise::inverse_half_power:
      return float_loop<1>(compute, []<class B>(B x) { return B(1.F) / half_power(x); });
    case Elementwise::finite:
      return float_loop<4>(compute, [](auto x, auto nan, auto high, auto low) { return finite(x, nan, high, low); });
    case Elementwise::triple_product:
      return float_loop<3>(compute, [](auto x, auto y, auto z) { return x * y * z; });
    case Elementwise::leak:
      return float_loop<3>(compute, []<class B>(B x, B y, B slope) { return xsimd::select(x > B(0.F), y, y * slope); });
    case Elementwise::scale_kept:
      return float_loop<3>(
          compute, []<class B>(B kept, B x, B scale) { return xsimd::select(kept > B(0.F), x * scale, B(0.F)); });
    case Elementwise::pass_signed:
      return float_loop<2>(compute, []<class B>(B x, B g) {
        return xsimd::select(x > B(0.F), g, xsimd::select(x < B(0.F), negated(g), B(0.F)));
      });
    case Elementwise::pass_between:
      return float_loop<4>(
          compute, []<class B>(B x, B low, B high, B g) { return xsimd::select((x >= low) & (x <= high), g, B(0.F)); });
    default:
      return nullptr;
  }
}

}  // namespace subgrad::detail::kernels::cpu
