#pragma once

#include <subgrad/core/tensor.hpp>

#include <vector>

namespace subgrad {

/// A leaf that collects a gradient. It shares the elements of `values`, which must be floating, but not their history.
Tensor variable(const Tensor& values);

/// Whether `x` came from `variable`.
bool is_variable(const Tensor& x);

/// Replaces the gradient that the variable `x` has collected. It must have the shape and dtype of `x`.
void set_grad(const Tensor& x, const Tensor& gradient);

struct BackwardOptions {
  /// The upstream gradient, in the shape of the result. It may be left out for a result of one element.
  Tensor grad_output = {};
  /// Keeps the saved values, so that the same ops can be swept again.
  bool retain_graph = false;
};

struct GradOptions {
  /// The upstream gradient, in the shape of the result. It may be left out for a result of one element.
  Tensor grad_output = {};
  /// Records the sweep, so that the gradients can be differentiated again. It implies `retain_graph`.
  bool create_graph = false;
  bool retain_graph = false;
};

/// The gradient of `y` for each of `inputs`, which may be variables or intermediate results; zeros for one that `y`
/// does not depend on. No variable collects anything.
std::vector<Tensor> grad(const Tensor& y, const std::vector<Tensor>& inputs, const GradOptions& options = {});

}  // namespace subgrad
