#pragma once

// A tensor as one vector. Each result is a float64 scalar on its device, and nothing here is recorded.

#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// For two float tensors of one shape and dtype, computed in float64.
Tensor inner_product(const Tensor& a, const Tensor& b);
/// The norm of order `p`, which is above 0 or infinity; 0 of no elements.
Tensor vector_norm(const Tensor& x, double p);

}  // namespace subgrad::detail
