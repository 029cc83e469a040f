// No ISA has vector instructions for these, so they are compiled once.

#include <subgrad/core/kernels/cpu/elementwise/map.hpp>

#include <cmath>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class T>
T divided(Elementwise op, T x, T y) {
  T rest = 0;
  T quotient = 0;
  if constexpr (std::is_floating_point_v<T>) {
    rest = std::fmod(x, y);
    // x - rest is a multiple of y, so only rounding keeps this from being whole.
    quotient = y == 0 || x == rest ? std::trunc(x / y) : std::round((x - rest) / y);
  } else if (y == -1) {
    quotient = static_cast<T>(-static_cast<std::make_unsigned_t<T>>(x));  // the lowest value would trap
  } else if (y != 0) {
    rest = x % y;
    quotient = x / y;
  }
  if (op == Elementwise::fmod) return rest;
  const bool rounded_up = y < 0 ? rest > 0 : rest < 0;
  if (op == Elementwise::floor_divide) return rounded_up ? quotient - 1 : quotient;
  if (rest == 0) return y < 0 ? -T{0} : T{0};
  return rounded_up ? rest + y : rest;
}

template <Elementwise op, class T>
int64_t loop(void* out, const MapInput* inputs, int64_t count) {
  const auto element = [&](int input, int64_t i) {
    return static_cast<const T*>(inputs[input].data)[inputs[input].repeated ? 0 : i];
  };
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(out)[i] = divided(op, element(0, i), element(1, i));
  return 0;
}

template <class T>
MapLoop loop_of(Elementwise op) {
  if (op == Elementwise::floor_divide) return loop<Elementwise::floor_divide, T>;
  return op == Elementwise::remainder ? loop<Elementwise::remainder, T> : loop<Elementwise::fmod, T>;
}

}  // namespace

MapLoop division_loop(Elementwise op, DType compute) {
  if (op != Elementwise::floor_divide && op != Elementwise::remainder && op != Elementwise::fmod) return nullptr;
  if (is_floating(compute)) return compute == DType::float32 ? loop_of<float>(op) : loop_of<double>(op);
  return compute == DType::int32 ? loop_of<int32_t>(op) : loop_of<int64_t>(op);
}

}  // namespace subgrad::detail::kernels::cpu
