#pragma once

// Winograd's F(2 x 2, 3 x 3), for float32 at stride 1: a tile of 2 x 2 results takes 16 products in place of 36.
// Larger tiles would save more. But with this one, no result is touched by an element outside its own window.

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/cpu/conv/pixels.hpp>

namespace subgrad::detail::kernels::cpu {

// These add and subtract elements before they multiply them, which would turn an infinity into NaN. They return false
// if a result is not finite, and it must then be computed in another way.

/// It also declines filters with a masked tap, whose pixel would still leave its rounding error.
bool filter_by_winograd(const Filtering& filtering);
bool correlate_by_winograd(const Convolution& conv, const Array& weight, const Pixels& x, const Pixels& y);

/// A tile is transformed into 16 planes that lie `step` apart, with a vector along its `count` channels. The planes
/// have room for whole vectors. Pixels are listed in row-major order.
struct WinogradLoops {
  /// From the 9 taps of each of `inputs` rows of a `FilterBlock`, to rows `pitch` apart. Each of `peaks` is raised to
  /// the largest magnitude of its tap.
  void (*from_filters)(float* planes, int64_t step, int64_t pitch, const float* const* taps, int64_t inputs,
                       int64_t count, float* peaks);
  /// From 4 x 4 pixels.
  void (*from_source)(float* planes, int64_t step, const float* const* pixels, int64_t count);
  /// To 2 x 2 pixels, with a bias unless it is null. False if one is not finite.
  bool (*to_target)(float* const* pixels, const float* planes, int64_t step, int64_t count, const float* bias);
  // The adjoints of the last and of the first.
  void (*from_target)(float* planes, int64_t step, const float* const* pixels, int64_t count);
  void (*to_filters)(float* taps, int64_t tap_step, const float* planes, int64_t step, int64_t count);
};
template <Isa>
WinogradLoops winograd_loops();

}  // namespace subgrad::detail::kernels::cpu
