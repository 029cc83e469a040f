#pragma once

#include <subgrad/core/kernels/cpu/isa/rows.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

/// The gradients `dx` of a row of scores add up to 0. Where one probability is next to 1, its own formula cancels to
/// noise, so this replaces it by what the others leave. `y` holds the probabilities, or their logarithms, and `largest`
/// their maxima by lane.
template <class T>
void settle_peak(T* dx, const T* y, int64_t cols, Batch<T> largest, T threshold) {
  if (!xsimd::any(largest > Batch<T>(threshold))) return;
  int64_t peak = 0;
  while (peak + lanes<T> <= cols && !xsimd::any(load(y + peak) > Batch<T>(threshold))) peak += lanes<T>;
  while (peak < cols && !(y[peak] > threshold)) ++peak;
  if (peak == cols) return;
  const Row<T> row(0, 1, cols);
  dx[peak] = static_cast<T>(
      0 - row.template fold<Sum>([&](int64_t col) { return without_lane(row.read(dx, col), peak - col); }));
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
