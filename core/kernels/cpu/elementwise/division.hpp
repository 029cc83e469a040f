#pragma once

#include <subgrad/core/kernels/cpu/elementwise/map.hpp>

namespace subgrad::detail::kernels {

/// Element-wise division with a whole quotient. An integer divided by 0 gives 0 in all of them.
enum class Division : uint8_t { floor_divide, remainder, fmod };

MapKernel map_kernel(Division op, DType compute);

}  // namespace subgrad::detail::kernels
