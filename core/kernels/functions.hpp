#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/map.hpp>

namespace subgrad::detail::kernels {

/// Element-wise vector math, for float32 and float64.
enum class Function : uint8_t { exp, log };

template <Isa>
MapLoop function_loop(Function op, DType compute);

MapKernel map_kernel(Function op, DType compute);

}  // namespace subgrad::detail::kernels
