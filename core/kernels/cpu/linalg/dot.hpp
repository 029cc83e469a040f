#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>

namespace subgrad::detail::kernels::cpu {

/// The sum of products of two contiguous arrays of one size, both float32 or both float64. It multiplies and adds in
/// float64, so the square of a large float32 does not overflow.
double dot(const Array& a, const Array& b);

using DotLoop = double (*)(const void* a, const void* b, int64_t count);
template <Isa>
DotLoop dot_loop(DType compute);

}  // namespace subgrad::detail::kernels::cpu
