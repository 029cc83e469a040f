#pragma once

// What clipping and loss scaling share.

#include <subgrad/core/launch.hpp>

#include <unordered_set>
#include <vector>

namespace subgrad::detail {

/// Those of the parameters that have one, and a repeated parameter's once.
inline std::vector<Tensor> distinct_gradients(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> gradients;
  std::unordered_set<const TensorBody*> seen;
  for (const Tensor& parameter : parameters) {
    if (parameter.has_grad() && seen.insert(&body_of(parameter)).second) gradients.push_back(parameter.grad());
  }
  return gradients;
}

/// gradient = op(gradient, number)
inline void combine_in_place(kernels::Elementwise op, const Tensor& gradient, const Tensor& number) {
  declare_write(gradient);
  launch(kernels::Map{op, compute_dtype(gradient.dtype())}, {gradient}, {gradient, number});
}

}  // namespace subgrad::detail
