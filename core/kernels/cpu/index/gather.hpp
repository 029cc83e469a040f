#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/calls.hpp>

namespace subgrad::detail::kernels::cpu {

// The three arrays have one rank, and any strides. `index` is int64, from -n to n - 1 for an indexed axis of size n.

/// out[..., j, ...] = x[..., index[..., j, ...], ...]. `index` and the other axes of `x` broadcast to `out`.
void gather(const Array& out, const Array& x, const Array& index, size_t axis);

void scatter(const Scatter& kernel, const Array& out, const Array& source, const Array& index);

/// Adds `count` rows to `target`, in their order and in float64, and rounds once.
using AddRowsLoop = void (*)(float* target, const float* const* rows, int64_t count, int64_t cols);

template <Isa>
AddRowsLoop add_rows_loop();

}  // namespace subgrad::detail::kernels::cpu
