#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad {

/// max(x, 0), which keeps a NaN. The slope at 0 is 0.
Tensor relu(const Tensor& x);

// Of the rest, bool and integer tensors give float32, and an infinity gives the function's limit.

struct LeakyReluOptions {
  double slope = 0.01;
};

/// x above 0, else slope * x. The slope at 0 is `slope`.
Tensor leaky_relu(const Tensor& x, const LeakyReluOptions& options = {});
/// 1 / (1 + exp(-x)).
Tensor sigmoid(const Tensor& x);
/// x * sigmoid(x).
Tensor silu(const Tensor& x);
/// log(1 + exp(x)), without overflow.
Tensor softplus(const Tensor& x);

struct GeluOptions {
  /// Uses the form with tanh, as GPT-2 does.
  bool approximate = false;
};

/// x times the normal distribution function of x.
Tensor gelu(const Tensor& x, const GeluOptions& options = {});

}  // namespace subgrad
