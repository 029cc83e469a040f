#pragma once

// In every order here -0 equals +0, and a NaN is above all numbers and equals any other NaN.
// The arrays are contiguous, `out` is int64, and the others have one compute dtype.

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>

namespace subgrad::detail::kernels::cpu {

/// Fills each row of `out` with the first indices of the stable order of that row of `x`, which may be longer.
/// It takes linear time. Rows of 2^31 elements or more need a 64-bit dtype.
void order_rows(const Array& out, const Array& x, bool descending);

/// For each of `values`, counts the elements in its row of `sorted` that are below it, or with `right` not above it.
/// `sorted` is one row, or has a row for each row of `values`.
void search_rows(const Array& out, const Array& sorted, const Array& values, bool right);

/// Turns the elements of `x` from `begin` to `end` into signed integers of their size that ascend in the wanted order.
/// Writes those up to `limit` to `keys` and their places to `indices`, and returns how many. Both need room for all.
using KeyLoop = int64_t (*)(void* keys, void* indices, const void* x, int64_t begin, int64_t end, int64_t limit,
                            bool descending);
template <Isa>
KeyLoop key_loop(DType compute);

}  // namespace subgrad::detail::kernels::cpu
