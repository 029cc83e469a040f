#pragma once

// A sliding window as a matrix, from which convolutions and pools are composed where a back end has no kernel for them.
// Nothing here is recorded.

#include <subgrad/core/base/scalar.hpp>
#include <subgrad/core/kernels/window.hpp>
#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// What the window sees on each plane of `x`, which is not empty: [planes, taps, positions], with `border` as the
/// padding.
Tensor im2col(const Tensor& x, const kernels::Window& window, Scalar border = 0);

/// Its adjoint, [planes, rows, cols]: each element is added to the one that `im2col` would take it from.
Tensor col2im(const Tensor& columns, const kernels::Window& window);

}  // namespace subgrad::detail
