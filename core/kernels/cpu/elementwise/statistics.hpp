#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>

namespace subgrad::detail::kernels {

/// The terms that the statistics sum, and their gradients, for floats. A mean comes in two parts, high + low.
enum class Statistic : uint8_t {
  magnitude,           ///< (x): |x|
  square,              ///< (x): x^2
  direction,           ///< (x, length, g): x / length * g, and 0 where the length is 0
  squared_deviation,   ///< (x, high, low): (x - mean)^2
  weighted_deviation,  ///< (x, high, low, weight): (x - mean) * weight
  shifted_exp,         ///< (x, largest): exp(x - largest), or exp(x) where that is not finite
  weighted_exp,        ///< (x, largest, weight): exp(x - largest) * weight, and 0 where x is -inf
};

template <Isa>
MapLoop statistic_loop(Statistic op, DType compute);

MapKernel map_kernel(Statistic op, DType compute);

}  // namespace subgrad::detail::kernels
