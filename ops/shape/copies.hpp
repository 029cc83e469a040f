#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad {

/// The values in row-major order without gaps. Copies only if they do not lie so already.
Tensor contiguous(const Tensor& x);
/// The same [batch, channels, height, width], stored with the channels of each pixel side by side. Convolutions are
/// fastest so. They, `batch_norm`, pools, `cast` and element-wise ops hand this layout on to their results, and
/// `contiguous` ends it. It copies only if `x` is not channels-last already.
Tensor channels_last(const Tensor& x);
/// Whether `x` has the layout from `channels_last`. A view of such a tensor has not.
bool is_channels_last(const Tensor& x);
/// A contiguous copy that shares nothing with `x`.
Tensor clone(const Tensor& x);
/// The values as `dtype`; no copy if they are that already. Floats round to nearest, and integers wrap.
/// A float drops its fraction, saturates at 32 bits (64 for int64), and then wraps; NaN gives 0.
Tensor cast(const Tensor& x, DType dtype);

/// The values on `device`; no copy if they are there already. Their gradient comes back to the device of `x`.
Tensor to(const Tensor& x, Device device);

}  // namespace subgrad
