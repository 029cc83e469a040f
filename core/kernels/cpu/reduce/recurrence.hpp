#pragma once

// Scans whose steps cannot be regrouped. Each line is taken strictly in order, in float64 or int64, and the vectors
// span neighbouring lines.

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>

#include <span>

namespace subgrad::detail::kernels {

/// To a gated product, zero times anything is zero, so that a zero factor cuts off an overflow or a NaN behind it.
enum class Recurrence : uint8_t {
  product,  ///< (x): h = h * x, from 1
  linear,   ///< (a, b): h = a * h + b, from 0
  // The rest are for floats only.
  gated_linear,      ///< likewise with a gated product
  product_gradient,  ///< (x, g, the exclusive running product), run against the direction of that product
  other_factors,     ///< the same for a whole product, whose one g stands at every step
  log_sum_exp,       ///< (x): h = log(exp(h) + exp(x)), from -inf
  tally_min,         ///< (x): how many elements so far hold the running minimum; negated unless x is one of them
  tally_max,         ///< likewise for the maximum
  // (tally, g): the gradient of a running extreme, run against its direction, under each rule for ties.
  to_earliest,
  to_latest,
  to_each,
  to_each_in_shares,
};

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

}  // namespace subgrad::detail::kernels
