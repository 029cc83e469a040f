#pragma once

#include <subgrad/core/base/isa.hpp>

#include <cstdint>

namespace subgrad::detail::kernels::cpu {

/// out[col, row] = x[row, col], for elements of 4 or 8 bytes in contiguous rows.
struct Transposition {
  int64_t item_bytes;
  void* out;
  int64_t out_pitch;
  const void* x;
  int64_t pitch;
  int64_t rows;
  int64_t cols;
  /// Fills each row of `out` up to a whole vector with zeros.
  bool padded = false;
};

void transpose(const Transposition& t);

template <Isa>
void transpose_on(const Transposition& t);

}  // namespace subgrad::detail::kernels::cpu
