#pragma once

// Any convolution of channels-last images, as a product. A strip of positions gathers what its windows see, which is
// runs of whole pixels, and is multiplied by weights that were packed once.

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/cpu/conv/pixels.hpp>

namespace subgrad::detail::kernels::cpu {

void filter_by_strips(const Filtering& filtering);
void correlate_by_strips(const Convolution& conv, const Array& weight, const Pixels& x, const Pixels& y);

/// Rows that may be too short to be worth a call of `memcpy` each. All is in bytes.
struct RowCopy {
  std::byte* to;
  int64_t to_pitch;
  const std::byte* from;
  int64_t from_pitch;
  int64_t rows;
  int64_t bytes;
};
template <Isa>
void copy_rows(const RowCopy& copy);

}  // namespace subgrad::detail::kernels::cpu
