#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/fused_calls.hpp>
#include <subgrad/core/kernels/window.hpp>

namespace subgrad::detail::kernels::cpu {

/// `bias` [groups, filters] may be null.
void convolve(const Convolution& conv, const Array& y, const Array& x, const Array& weight, const Array* bias);
/// The adjoint for x.
void convolve_transposed(const Convolution& conv, const Array& x, const Array& y, const Array& weight);

/// The adjoint for the weight.
void correlate(const Convolution& conv, const Array& weight, const Array& x, const Array& y);

/// A panel holds what the window sees on a tile: a row for each plane and tap, and a column for each position.
struct ConvLoops {
  void (*im2col)(void* panel, int64_t pitch, const void* planes, const Window& window, const WindowTile& tile);
  /// Adds each element of the panel to the one that `im2col` would take it from.
  void (*col2im)(void* planes, const void* panel, int64_t pitch, const Window& window, const WindowTile& tile);
  /// Fills row i with `values[i]`.
  void (*fill_rows)(void* out, int64_t pitch, const void* values, int64_t rows, int64_t cols);
};
template <Isa>
ConvLoops conv_loops(DType compute);

}  // namespace subgrad::detail::kernels::cpu
