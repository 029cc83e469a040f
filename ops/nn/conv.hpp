#pragma once

#include <subgrad/core/tensor.hpp>
#include <subgrad/ops/nn/per_axis.hpp>

namespace subgrad {

struct ConvOptions {
  PerAxis stride = 1;
  /// Zeros added on both sides.
  PerAxis padding = 0;
  /// The distance between the elements that a filter reads.
  PerAxis dilation = 1;
  /// Splits the channels and the filters into this many independent convolutions.
  int64_t groups = 1;
};

// Cross-correlations, as in PyTorch: filters are not flipped. The batch axis and `bias` [filters] may be left out.

/// `x` [batch, channels, length] with `weight` [filters, channels / groups, taps].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});
/// `x` [batch, channels, height, width] with `weight` [filters, channels / groups, rows, columns].
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});

inline Tensor conv1d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  return conv1d(x, weight, {}, options);
}
inline Tensor conv2d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  return conv2d(x, weight, {}, options);
}

}  // namespace subgrad
