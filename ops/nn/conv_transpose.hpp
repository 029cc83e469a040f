#pragma once

#include <subgrad/core/tensor.hpp>
#include <subgrad/ops/nn/per_axis.hpp>

namespace subgrad {

struct ConvTransposeOptions {
  PerAxis stride = 1;
  /// Taken off both sides of the result.
  PerAxis padding = 0;
  /// Added to the end of the result. It is less than the stride or the dilation.
  PerAxis output_padding = 0;
  PerAxis dilation = 1;
  int64_t groups = 1;
};

// The adjoints of the convolutions: each element adds a scaled filter to the result. `weight` is [channels, filters /
// groups, taps...], and the batch axis and `bias` [filters] may be left out. An axis of size n gets the size
// (n - 1) * stride - 2 * padding + (taps - 1) * dilation + output_padding + 1.

/// Of `x` [batch, channels, length].
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
/// Of `x` [batch, channels, height, width].
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
/// Of `x` [batch, channels, depth, height, width].
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

inline Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options) {
  return conv_transpose1d(x, weight, {}, options);
}
inline Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options) {
  return conv_transpose2d(x, weight, {}, options);
}
inline Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options) {
  return conv_transpose3d(x, weight, {}, options);
}

}  // namespace subgrad
