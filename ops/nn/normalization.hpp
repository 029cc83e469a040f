#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad {

struct NormalizationOptions {
  /// Added to the variance, under the root.
  double eps = 1e-5;
};

struct BatchNormOptions {
  double eps = 1e-5;
  /// Use the mean and the variance of the batch, in place of those given.
  bool training = false;
};

// `weight` and `bias` are vectors along the axis named, and may be left out. Variances divide by the count.

/// (x - mean) / sqrt(variance + eps) * weight + bias, over the last axis.
Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                  const NormalizationOptions& options = {});
/// x / sqrt(mean(x * x) + eps) * weight, over the last axis.
Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, const NormalizationOptions& options = {});
/// (x - mean) / sqrt(var + eps) * weight + bias, for each channel of axis 1. It never writes to `mean` and `var`,
/// which may be left out in training.
Tensor batch_norm(const Tensor& x, const Tensor& mean, const Tensor& var, const Tensor& weight = {},
                  const Tensor& bias = {}, const BatchNormOptions& options = {});

namespace detail {

/// A result, and the untracked statistics [channels] behind it, in float32 or float64.
struct NormalizedBatch {
  Tensor y;
  Tensor mean;
  Tensor var;
};

/// `batch_norm` in training, for a caller that keeps running statistics.
NormalizedBatch normalize_batch(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps);

}  // namespace detail
}  // namespace subgrad
