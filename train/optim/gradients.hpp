#pragma once

// What the optimizers, clipping and loss scaling share.

#include <subgrad/autograd/engine/variable.hpp>
#include <subgrad/core/launch.hpp>

#include <vector>

namespace subgrad::detail {

/// The gradient of a sparse embedding's weight, with each row once. Nothing for any other gradient.
std::optional<GradientRows> gradient_rows(const Tensor& parameter);

/// The elements that a parameter's gradient stores, to read or to overwrite: all of them, or only its rows.
Tensor stored_gradient(const Tensor& parameter);

/// Those of the parameters that have one, and a repeated parameter's once.
std::vector<Tensor> distinct_gradients(const std::vector<Tensor>& parameters);

/// gradient = op(gradient, number)
void combine_in_place(kernels::Elementwise op, const Tensor& gradient, const Tensor& number);

}  // namespace subgrad::detail
