#pragma once

#include <subgrad/core/tensor.hpp>
#include <subgrad/ops/nn/per_axis.hpp>
#include <subgrad/ops/ties.hpp>

namespace subgrad {

struct MaxPoolOptions {
  /// Empty for that of the kernel, so that the windows do not overlap.
  PerAxis stride = Ints();
  /// Added on both sides; at most half the kernel.
  PerAxis padding = 0;
  Ties ties = Ties::first;
};

struct AvgPoolOptions {
  /// Empty for that of the kernel, so that the windows do not overlap.
  PerAxis stride = Ints();
  /// Added on both sides; at most half the kernel.
  PerAxis padding = 0;
};

// Windows slide over the last two axes of `x`. One that would reach past the padding is left out.

/// The largest element of each window. A NaN wins, and the padding never does.
Tensor max_pool2d(const Tensor& x, const PerAxis& kernel, const MaxPoolOptions& options = {});
/// The mean of each window, in which the padding counts as zeros.
Tensor avg_pool2d(const Tensor& x, const PerAxis& kernel, const AvgPoolOptions& options = {});

}  // namespace subgrad
