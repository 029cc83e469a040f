#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad {

// Activations that are made of straight pieces, or nearly so. Bool and integer tensors give float32, and a NaN stays.
// Where a flat piece ends, the slope is 0.

struct HardtanhOptions {
  double min = -1;
  double max = 1;
};

/// x, limited to the bounds. A `min` above `max` is a `ValueError`.
Tensor hardtanh(const Tensor& x, const HardtanhOptions& options = {});
/// x, limited to between 0 and 6.
Tensor relu6(const Tensor& x);
/// relu6(x + 3) / 6.
Tensor hardsigmoid(const Tensor& x);
/// x * hardsigmoid(x). The slope at 3 is 1.
Tensor hardswish(const Tensor& x);

struct ShrinkOptions {
  /// It must be 0 or more.
  double lambda = 0.5;
};

/// 0 from -lambda to lambda, and elsewhere x, moved towards 0 by lambda.
Tensor softshrink(const Tensor& x, const ShrinkOptions& options = {});
/// 0 from -lambda to lambda, and elsewhere x.
Tensor hardshrink(const Tensor& x, const ShrinkOptions& options = {});
/// `value` where x is `limit` or less, and elsewhere x.
Tensor threshold(const Tensor& x, double limit, double value);
/// `leaky_relu` with slopes that are learnt. `weight` holds one slope, or a vector of one for each index of axis 1.
Tensor prelu(const Tensor& x, const Tensor& weight);

}  // namespace subgrad
