#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>

namespace subgrad::detail::kernels {

/// Element-wise powers, roundings and other piecewise loops.
enum class Algebra : uint8_t {
  abs,
  sign,
  square,
  clamp,          ///< (x, low, high)
  integer_power,  ///< (x, y), for integers only, with y not negative
  // The rest are for floats only.
  floor,
  ceil,
  round,
  sqrt,
  rsqrt,
  reciprocal,
  cube,
  inverse_square,
  half_power,          ///< pow(x, 0.5)
  inverse_half_power,  ///< pow(x, -0.5)
  finite,              ///< (x, value for NaN, for +inf, for -inf)
  triple_product,
  leak,          ///< (x, y, slope): y where x > 0, else slope * y
  scale_kept,    ///< (kept, x, scale): scale * x where kept is 1, else 0
  pass_signed,   ///< (x, g): g where x > 0, -g where x < 0, else 0
  pass_between,  ///< (x, low, high, g): g where low <= x <= high, else 0
};

template <Isa>
MapLoop algebra_loop(Algebra op, DType compute);

MapKernel map_kernel(Algebra op, DType compute);

}  // namespace subgrad::detail::kernels
