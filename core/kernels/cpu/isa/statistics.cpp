#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/isa/exp.hpp>
#include <subgrad/core/kernels/cpu/isa/map_loop.hpp>
#include <subgrad/core/kernels/cpu/subnormals.hpp>

namespace subgrad::detail::kernels::cpu {

namespace {

template <class T, class F, size_t Inputs>
int64_t map_flushing(void* out, const MapInput* inputs, int64_t count) {
  const FlushSubnormals flushed;
  return map_loop_of<T, F>(std::make_index_sequence<Inputs>())(out, inputs, count);
}

/// `float_loop` for the terms of a softmax, which are subnormal wherever the scores are peaked.
template <size_t Inputs, class F>
MapLoop flushing_loop(DType compute, F /*f*/) {
  return visit_float(compute, []<class T>(T) -> MapLoop { return map_flushing<T, F, Inputs>; });
}

}  // namespace

template <>
MapLoop statistic_loop<this_isa>(Elementwise op, DType compute) {
  switch (op) {
    case Elementwise::scaled_square:
      return float_loop<2>(compute, [](auto x, auto scale) { return (x / scale) * (x / scale); });
    case Elementwise::squared_deviation:
      return float_loop<3>(compute, [](auto x, auto high, auto low) { return (x - high - low) * (x - high - low); });
    case Elementwise::weighted_deviation:
      return float_loop<4>(compute, [](auto x, auto high, auto low, auto weight) { return (x - high - low) * weight; });
    case Elementwise::shifted_exp:
      return flushing_loop<2>(compute, []<class T>(Batch<T> x, Batch<T> largest) {
        return vector_exp(xsimd::select(xsimd::abs(largest) < Batch<T>(infinity<T>), x - largest, x));
      });
    case Elementwise::lesser_exp:
      return flushing_loop<2>(compute, []<class B>(B x, B largest) {
        return xsimd::select(x == largest, B(0.F), vector_exp(x - largest));
      });
    case Elementwise::weighted_exp:
      return flushing_loop<3>(compute, []<class T>(Batch<T> x, Batch<T> largest, Batch<T> weight) {
        return xsimd::select(x == Batch<T>(-infinity<T>), Batch<T>(T{0}), vector_exp(x - largest) * weight);
      });
    default:
      return nullptr;
  }
}

}  // namespace subgrad::detail::kernels::cpu
