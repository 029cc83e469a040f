#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>

namespace subgrad::detail::kernels {

/// Element-wise vector math, for float32 and float64, within 4 ULP.
enum class Function : uint8_t {
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  asin,
  acos,
  atan,
  tanh,
  erf,
  pow,
  logaddexp,
  tanh_gradient,       ///< (result, g)
  logaddexp_gradient,  ///< (x, y, g): the gradient of x
};

template <Isa>
MapLoop function_loop(Function op, DType compute);

MapKernel map_kernel(Function op, DType compute);

}  // namespace subgrad::detail::kernels
