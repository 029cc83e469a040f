#pragma once

#include <subgrad/core/base/isa.hpp>

#include <cstdint>

namespace subgrad::detail::kernels {

/// out[row, col] = values[row * step], for a dense `out` and elements of 4 or 8 bytes.
struct Spread {
  int64_t item_bytes;
  void* out;
  const void* values;
  int64_t step;
  int64_t rows;
  int64_t cols;
};

template <Isa>
void spread_on(const Spread& s);

}  // namespace subgrad::detail::kernels
