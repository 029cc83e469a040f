#include <subgrad/core/kernels/cpu/elementwise/statistics.hpp>
#include <subgrad/core/kernels/cpu/isa/exp.hpp>
#include <subgrad/core/kernels/cpu/isa/map_loop.hpp>

namespace subgrad::detail::kernels {

template <>
MapLoop statistic_loop<this_isa>(Statistic op, DType compute) {
  switch (op) {
    case Statistic::magnitude:
      return float_loop<1>(compute, [](auto x) { return xsimd::abs(x); });
    case Statistic::square:
      return float_loop<1>(compute, [](auto x) { return x * x; });
    case Statistic::direction:
      return float_loop<3>(compute, []<class T>(Batch<T> x, Batch<T> length, Batch<T> g) {
        return xsimd::select(length == Batch<T>(T{0}), length, x / length * g);
      });
    case Statistic::squared_deviation:
      return float_loop<3>(compute, [](auto x, auto high, auto low) { return (x - high - low) * (x - high - low); });
    case Statistic::weighted_deviation:
      return float_loop<4>(compute, [](auto x, auto high, auto low, auto weight) { return (x - high - low) * weight; });
    case Statistic::shifted_exp:
      return float_loop<2>(compute, []<class T>(Batch<T> x, Batch<T> largest) {
        return vector_exp(xsimd::select(xsimd::abs(largest) < Batch<T>(infinity<T>), x - largest, x));
      });
    case Statistic::weighted_exp:
      return float_loop<3>(compute, []<class T>(Batch<T> x, Batch<T> largest, Batch<T> weight) {
        return xsimd::select(x == Batch<T>(-infinity<T>), Batch<T>(T{0}), vector_exp(x - largest) * weight);
      });
  }
  return nullptr;
}

}  // namespace subgrad::detail::kernels
