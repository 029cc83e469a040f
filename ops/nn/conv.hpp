#pragma once

#include <subgrad/core/tensor.hpp>
#include <subgrad/ops/nn/per_axis.hpp>
#include <subgrad/ops/shape/pad_modes.hpp>

namespace subgrad {

struct ConvOptions {
  PerAxis stride = 1;
  /// Zeros added on both sides.
  PerAxis padding = 0;
  /// The distance between the elements that a filter reads.
  PerAxis dilation = 1;
  /// Splits the channels and the filters into this many independent convolutions.
  int64_t groups = 1;
  /// Pads so that the result has the sizes of the input, with any odd element at the end. It needs a stride of 1, and
  /// takes the place of `padding`.
  bool same_padding = false;
  /// What fills the padding.
  PadMode padding_mode = PadMode::zeros;
};

// Cross-correlations, as in PyTorch: filters are not flipped. The batch axis and `bias` [filters] may be left out.

/// `x` [batch, channels, length] with `weight` [filters, channels / groups, taps].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});
/// `x` [batch, channels, height, width] with `weight` [filters, channels / groups, rows, columns].
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});
/// `x` [batch, channels, depth, height, width] with `weight` [filters, channels / groups, planes, rows, columns].
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});

inline Tensor conv1d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  return conv1d(x, weight, {}, options);
}
inline Tensor conv2d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  return conv2d(x, weight, {}, options);
}
inline Tensor conv3d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  return conv3d(x, weight, {}, options);
}

}  // namespace subgrad
