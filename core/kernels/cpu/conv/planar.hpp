#pragma once

// Convolutions of row-major arrays of one compute dtype, with a vector along the positions. They take any shape.

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/fused_calls.hpp>

namespace subgrad::detail::kernels::cpu {

void convolve_planes(const Convolution& conv, const Array& y, const Array& x, const Array& weight, const Array* bias);
void convolve_planes_transposed(const Convolution& conv, const Array& x, const Array& y, const Array& weight);
void correlate_planes(const Convolution& conv, const Array& weight, const Array& x, const Array& y);

/// A panel holds what the window sees on a tile: a row for each plane and tap, and a column for each position.
/// Each row has room for one more vector.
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
