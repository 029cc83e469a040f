#pragma once

// Any convolution of channels-last images, as a product. A strip of positions gathers what its windows see, which is
// runs of whole pixels, and is multiplied by weights that were packed once.

#include <subgrad/core/kernels/cpu/conv/pixels.hpp>

namespace subgrad::detail::kernels::cpu {

void filter_by_strips(const Filtering& filtering);
void correlate_by_strips(const Convolution& conv, const Array& weight, const Pixels& x, const Pixels& y);

}  // namespace subgrad::detail::kernels::cpu
