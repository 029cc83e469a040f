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
  /// The distance between the elements of a window.
  PerAxis dilation = 1;
  /// Keeps a last window that reaches past the padding, unless it would start in the padding.
  bool ceil_mode = false;
};

struct AvgPoolOptions {
  /// Empty for that of the kernel, so that the windows do not overlap.
  PerAxis stride = Ints();
  /// Added on both sides; at most half the kernel.
  PerAxis padding = 0;
  /// As for the maximum. What lies past the padding never counts towards the mean.
  bool ceil_mode = false;
  /// Whether the padding counts towards the mean.
  bool count_include_pad = true;
};

// Windows slide over the last two axes of `x`. One that would reach past the padding is left out, unless `ceil_mode` is
// set.

/// The largest element of each window. A NaN wins, and the padding never does.
Tensor max_pool2d(const Tensor& x, const PerAxis& kernel, const MaxPoolOptions& options = {});
/// The mean of each window, in which the padding counts as zeros.
Tensor avg_pool2d(const Tensor& x, const PerAxis& kernel, const AvgPoolOptions& options = {});

}  // namespace subgrad
