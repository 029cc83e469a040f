#pragma once

// Scans whose steps cannot be regrouped. Each line is taken strictly in order, in float64 or int64, and the vectors
// span neighbouring lines.

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/calls.hpp>

#include <span>

namespace subgrad::detail::kernels::cpu {

/// Runs `kind` along `axis`. The arrays have one shape, and any dtypes and strides; that of `out` picks the arithmetic.
void recur(Recurrence kind, const Array& out, std::span<const Array> inputs, size_t axis, bool reverse);

/// Dense [steps, width] tiles of the inputs, and two states for each line. The results replace the first tile.
struct RecurrenceTiles {
  void* tiles[3];
  void* states[2];
  int64_t steps;
  int64_t width;
};
using RecurrenceLoop = void (*)(const RecurrenceTiles&);
template <Isa>
RecurrenceLoop recurrence_loop(Recurrence kind, DType compute);

}  // namespace subgrad::detail::kernels::cpu
