#pragma once

#include <subgrad/core/tensor.hpp>

#include <numbers>

namespace subgrad {

// Each of these overwrites a floating tensor, which may be a parameter or a view of one, with draws from the stream of
// `manual_seed`. They need no `NoGrad`.

void init_uniform(const Tensor& x, double low = 0, double high = 1);

struct NormalInitOptions {
  double mean = 0;
  double stddev = 1;
};

void init_normal(const Tensor& x, const NormalInitOptions& options = {});

struct TruncatedNormalInitOptions {
  double mean = 0;
  double stddev = 1;
  /// The bounds are values, and not multiples of `stddev`.
  double low = -2;
  double high = 2;
};

/// The normal distribution, on condition that a value lies within the bounds.
void init_truncated_normal(const Tensor& x, const TruncatedNormalInitOptions& options = {});

// The rest take a weight [outputs, inputs, ...]. Its fan-in is `inputs` times the sizes after it, and its fan-out is
// `outputs` times those.

struct GainOptions {
  double gain = 1;
};

/// Glorot (Xavier) initialisation, with a variance of gain^2 * 2 / (fan-in + fan-out).
void init_xavier_uniform(const Tensor& weight, const GainOptions& options = {});
void init_xavier_normal(const Tensor& weight, const GainOptions& options = {});

struct KaimingOptions {
  /// The default suits `relu`. For `leaky_relu` it is sqrt(2 / (1 + slope^2)), for `tanh` 5 / 3, and else 1.
  double gain = std::numbers::sqrt2;
  /// Keeps the variance of the gradients, in place of that of the values.
  bool fan_out = false;
};

/// He (Kaiming) initialisation, with a variance of gain^2 / fan-in.
void init_kaiming_uniform(const Tensor& weight, const KaimingOptions& options = {});
void init_kaiming_normal(const Tensor& weight, const KaimingOptions& options = {});

/// `gain` times a random matrix [outputs, fan-in] whose rows are orthonormal, or whose columns are, if they are fewer.
void init_orthogonal(const Tensor& weight, const GainOptions& options = {});

}  // namespace subgrad
