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

struct EluOptions {
  double alpha = 1;
};

/// x above 0, else alpha * (exp(x) - 1). The slope at 0 is alpha.
Tensor elu(const Tensor& x, const EluOptions& options = {});
/// x above 0, else alpha * (exp(x / alpha) - 1). An alpha of 0 is a `ValueError`.
Tensor celu(const Tensor& x, const EluOptions& options = {});
/// 1.0507 times `elu` with an alpha of 1.6733, which keeps a mean of 0 and a variance of 1.
Tensor selu(const Tensor& x);
/// x * tanh(softplus(x)).
Tensor mish(const Tensor& x);
/// x / (1 + |x|).
Tensor softsign(const Tensor& x);
/// log(sigmoid(x)), without overflow.
Tensor log_sigmoid(const Tensor& x);
/// x - tanh(x), accurate near 0.
Tensor tanhshrink(const Tensor& x);
/// The first half of `axis` times the sigmoid of the second. An odd size is a `ShapeError`.
Tensor glu(const Tensor& x, int64_t axis = -1);
/// `softmax` of -x.
Tensor softmin(const Tensor& x, int64_t axis = -1);

}  // namespace subgrad
