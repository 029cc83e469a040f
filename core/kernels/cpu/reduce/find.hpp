#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>

namespace subgrad::detail::kernels::cpu {

/// Writes to the int64 `out` the first index along `axis` at which `x` equals `extremes` or is NaN. There must be one.
/// All are contiguous; `x` and `extremes` have one compute dtype.
void find_extremes(const Array& out, const Array& x, const Array& extremes, size_t axis);

/// Writes each of `values` to its index along `axis` of `out`, and zeros elsewhere. All are contiguous.
void place_at(const Array& out, const Array& values, const Array& indices, size_t axis);

/// Searches down the `cols` first columns of `planes` matrices that lie one after another, as their results do.
using FindLoop = void (*)(int64_t* out, const void* x, const void* extremes, int64_t planes, int64_t length,
                          int64_t cols, int64_t pitch);
template <Isa>
FindLoop find_loop(DType compute);

}  // namespace subgrad::detail::kernels::cpu
