#pragma once

#include <subgrad/core/base/isa.hpp>

#include <cstdint>

namespace subgrad::detail::kernels::cpu {

/// out[row, col] = values[row * step + col % period], for a dense `out` of whole periods, and elements of 4 or 8 bytes.
struct Spread {
  int64_t item_bytes;
  void* out;
  const void* values;
  int64_t step;
  int64_t rows;
  int64_t cols;
  int64_t period;
};

template <Isa>
void spread_on(const Spread& s);

}  // namespace subgrad::detail::kernels::cpu
