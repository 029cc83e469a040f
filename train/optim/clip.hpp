#pragma once

#include <subgrad/core/tensor.hpp>

#include <vector>

namespace subgrad {

// These change gradients in place. They pass over a parameter that has none, and count a repeated one once.

struct ClipNormOptions {
  /// The order of the norm: above 0, or infinity.
  double p = 2;
};

/// Scales all gradients by one factor, so that their norm as one vector is at most `max_norm`. Returns that norm as it
/// was before; if it is not finite, skip the step.
double clip_grad_norm(const std::vector<Tensor>& parameters, double max_norm, const ClipNormOptions& options = {});

/// `clip_grad_norm` that does not wait for a device. It returns the norm as a float64 scalar on the gradients' device,
/// for `Optimizer::step_if`.
Tensor clip_grad_norm_tensor(const std::vector<Tensor>& parameters, double max_norm,
                             const ClipNormOptions& options = {});

/// Limits each element of each gradient to the range from -`limit` to `limit`. A NaN stays.
void clip_grad_value(const std::vector<Tensor>& parameters, double limit);

}  // namespace subgrad
