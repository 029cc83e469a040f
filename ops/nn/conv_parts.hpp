#pragma once

// What the files of the convolutions share.

#include <subgrad/ops/nn/conv.hpp>

namespace subgrad::detail {

/// Throws unless the ranks are those of a convolution over `axes` axes, and there is a group.
void check_conv_ranks(size_t axes, const Shape& x, const Shape& weight, int64_t groups);
/// Throws unless the groups divide the filters, and `x` has the channels that the weight takes.
void check_conv_channels(size_t axes, const Shape& x, const Shape& weight, int64_t groups);

/// The adjoint of the convolution, over one or two axes, that takes a tensor of `shape` to one like `y`; plus a bias.
Tensor convolve_transposed(const Shape& shape, const Tensor& y, const Tensor& weight, const Tensor& bias,
                           const ConvOptions& options);

/// Whether the padding is as many zeros on both sides, which the kernels add themselves.
inline bool has_plain_padding(const ConvOptions& options) {
  return !options.same_padding && options.padding_mode == PadMode::zeros;
}

struct PaddedCall {
  Tensor x;
  ConvOptions options;
};

/// The same convolution with plain padding. It comes before the op opens, so any `pad_with` is a call of its own.
PaddedCall with_plain_padding(const char* name, size_t axes, const Tensor& x, const Tensor& weight,
                              ConvOptions options);

}  // namespace subgrad::detail
