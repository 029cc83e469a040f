#pragma once

// Convolutions in which each channel has one filter of its own; and those in groups of 4 or 8 channels with as many
// filters, which are too narrow for a product. The images have a compute dtype, or for the first kind bfloat16.

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/cpu/conv/pixels.hpp>

namespace subgrad::detail::kernels::cpu {

bool is_depthwise(const Convolution& conv, DType dtype);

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
  /// The tap that reads furthest on in memory.
  const std::byte* leader;
};

/// Weights are [taps, source channels of a group, channels], of the compute dtype.
struct DepthwiseLoops {
  /// `bias` may be null.
  void (*filter)(const DepthwiseRun& run, const void* weights, const void* bias);
  /// Adds to the gradient of the weights.
  void (*correlate)(const DepthwiseRun& run, void* weights);
};
template <Isa>
DepthwiseLoops depthwise_loops(DType stored, int64_t group);

}  // namespace subgrad::detail::kernels::cpu
