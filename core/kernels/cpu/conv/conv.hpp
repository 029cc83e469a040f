#pragma once

// The three calls of a convolution. Each takes the method that serves its kind of shape.

#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/cpu/linalg/extras.hpp>
#include <subgrad/core/kernels/fused_calls.hpp>

namespace subgrad::detail::kernels::cpu {

/// `bias` [groups, filters] may be null.
void convolve(const Convolution& conv, const Array& y, const Array& x, const Array& weight, const Array* bias,
              const ProductExtras& extras = {});
/// The adjoint for x.
void convolve_transposed(const Convolution& conv, const Array& x, const Array& y, const Array& weight);
/// The adjoint for the weight.
void correlate(const Convolution& conv, const Array& weight, const Array& x, const Array& y);

}  // namespace subgrad::detail::kernels::cpu
