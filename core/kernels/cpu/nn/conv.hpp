#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/cpu/nn/window.hpp>

namespace subgrad::detail::kernels {

/// Relates three contiguous arrays of float32 or float64, none of them empty:
/// x [images, groups, channels, rows, cols], weight [groups, filters, channels, taps] and
/// y [images, groups, filters, positions].
struct Convolution {
  int64_t images;
  int64_t groups;
  int64_t channels;
  int64_t filters;
  Window window;
};

/// `bias` [groups, filters] may be null.
void convolve(const Convolution& conv, const Array& y, const Array& x, const Array& weight, const Array* bias);
/// The adjoint for x.
void convolve_transposed(const Convolution& conv, const Array& x, const Array& y, const Array& weight);

/// The adjoint for the weight, as terms [parts, groups, channels * taps, filters] for the caller to sum.
void correlate(const Convolution& conv, const Array& terms, const Array& x, const Array& y);
/// How many parts that takes. It follows from the shapes alone.
int64_t correlation_parts(const Convolution& conv, DType dtype);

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

}  // namespace subgrad::detail::kernels
