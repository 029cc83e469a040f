#pragma once

#include <subgrad/core/kernels/cpu/isa/simd.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

/// Transposes a square of vectors in registers. Each step swaps the off-diagonal blocks of `Step` lanes.
template <class T, int Step = 1>
void transpose_square(Batch<T> (&rows)[lanes<T>]) {
  if constexpr (Step < lanes<T>) {
#pragma GCC unroll 16
    for (int row = 0; row < lanes<T>; ++row) {
      if ((row & Step) != 0) continue;
      const Batch<T> a = rows[row];
      const Batch<T> b = rows[row + Step];
      rows[row] = shuffle(a, b, [](int lane) { return (lane & Step) != 0 ? lane - Step + lanes<T> : lane; });
      rows[row + Step] = shuffle(a, b, [](int lane) { return (lane & Step) != 0 ? lane + lanes<T> : lane + Step; });
    }
    transpose_square<T, 2 * Step>(rows);
  }
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
