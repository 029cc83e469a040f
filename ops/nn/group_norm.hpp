#pragma once

#include <subgrad/ops/nn/normalization.hpp>

namespace subgrad {

// `x` is [batch, channels, ...]. `weight` and `bias` are [channels], and may be left out.

/// Takes each of `groups` runs of channels in each example to mean 0 and variance 1, then scales and shifts it.
Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                  const NormalizationOptions& options = {});
/// `group_norm` with a group for each channel.
Tensor instance_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                     const NormalizationOptions& options = {});

}  // namespace subgrad
