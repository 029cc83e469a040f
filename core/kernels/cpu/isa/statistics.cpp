#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/isa/exp.hpp>
#include <subgrad/core/kernels/cpu/isa/map_loop.hpp>

namespace subgrad::detail::kernels::cpu {

template <>
MapLoop statistic_loop<this_isa>(Elementwise op, DType compute) {
  switch (op) {
    case Elementwise::scaled_square:
      return float_loop<2>(compute, [](auto x, auto scale) { return (x / scale) * (x / scale); });
    case Elementwise::direction:
      return float_loop<3>(compute, []<class T>(Batch<T> x, Batch<T> length, Batch<T> g) {
        return xsimd::select(length == Batch<T>(T{0}), length, x / length * g);
      });
    case Elementwise::squared_deviation:
      return float_loop<3>(compute, [](auto x, auto high, auto low) { return (x - high - low) * (x - high - low); });
    case Elementwise::weighted_deviation:
      return float_loop<4>(compute, [](auto x, auto high, auto low, auto weight) { return (x - high - low) * weight; });
    case Elementwise::shifted_exp:
      return float_loop<2>(compute, []<class T>(Batch<T> x, Batch<T> largest) {
        return vector_exp(xsimd::select(xsimd::abs(largest) < Batch<T>(infinity<T>), x - largest, x));
      });
    case Elementwise::weighted_exp:
      return float_loop<3>(compute, []<class T>(Batch<T> x, Batch<T> largest, Batch<T> weight) {
        return xsimd::select(x == Batch<T>(-infinity<T>), Batch<T>(T{0}), vector_exp(x - largest) * weight);
      });
    default:
      return nullptr;
  }
}

}  // namespace subgrad::detail::kernels::cpu
