#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>

namespace subgrad::detail::kernels {

/// Element-wise loops of an instruction or two. Predicates give 1 or 0, and conditions hold where they are not 0.
enum class Arithmetic : uint8_t {
  add,
  sub,
  mul,
  neg,
  minimum,  ///< this and the next also compute in int8 and uint8
  maximum,
  equal,
  not_equal,
  less,
  less_equal,
  select,  ///< (condition, x, y)
  // The rest are for floats only.
  div,
  pass_positive,  ///< (x, g): g unless x <= 0
  pass_lesser,    ///< (x, y, g, share): g where x alone is the minimum, share * g at a tie, else 0
  pass_greater,   ///< likewise for the maximum
  is_extreme,     ///< (x, extreme): whether x equals the extreme or is NaN
  pass_extreme,   ///< (x, extreme, g): g where x equals the extreme or is NaN, else 0; it counts those places
};

template <Isa>
MapLoop arithmetic_loop(Arithmetic op, DType compute);

MapKernel map_kernel(Arithmetic op, DType compute);

}  // namespace subgrad::detail::kernels
