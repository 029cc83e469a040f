#pragma once

// Convolutions in which each channel has one filter of its own. There are at least `fewest_depthwise` channels, and the
// images are of one floating dtype, but not float16.

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/cpu/conv/pixels.hpp>

namespace subgrad::detail::kernels::cpu {

inline constexpr int64_t fewest_depthwise = 16;

void filter_depthwise(const Filtering& filtering);
void correlate_depthwise(const Convolution& conv, const Array& weight, const Pixels& x, const Pixels& y);

/// Positions along one row. Steps are in elements.
struct DepthwiseRun {
  /// For each tap, the pixel that it reads at the first position; and the step to the next.
  const std::byte* const* sources;
  int64_t source_step;
  std::byte* target;
  int64_t target_step;
  int64_t positions;
  int64_t taps;
  int64_t channels;
};

/// Weights are [taps, channels], of the compute dtype.
struct DepthwiseLoops {
  /// `bias` may be null.
  void (*filter)(const DepthwiseRun& run, const void* weights, const void* bias);
  /// Adds to the gradient of the weights.
  void (*correlate)(const DepthwiseRun& run, void* weights);
};
template <Isa>
DepthwiseLoops depthwise_loops(DType stored);

}  // namespace subgrad::detail::kernels::cpu
