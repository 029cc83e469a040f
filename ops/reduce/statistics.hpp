#pragma once

#include <subgrad/ops/reduce/sum.hpp>

namespace subgrad {

// Of bool and integers, `logsumexp`, `var`, `stddev` and `norm` give float32.

/// log(sum(exp(x))) over `axes`, without overflow or underflow. A slice of only -inf gives -inf, with gradient 0.
Tensor logsumexp(const Tensor& x, const Axes& axes = all_axes, const ReduceOptions& options = {});

struct VarianceOptions {
  bool keepdims = false;
  /// Taken from the count before dividing by it: 1 gives the sample variance.
  double correction = 0;
};

/// The variance over `axes`, NaN of no elements. It keeps its accuracy on data far from zero.
Tensor var(const Tensor& x, const Axes& axes = all_axes, const VarianceOptions& options = {});
/// Its square root. Where that is 0, so is the gradient.
Tensor stddev(const Tensor& x, const Axes& axes = all_axes, const VarianceOptions& options = {});

struct NormOptions {
  bool keepdims = false;
  /// Any number but NaN. 0 counts the nonzero elements; +inf and -inf give the largest and the smallest magnitude.
  double p = 2;
};

/// sum(|x|^p)^(1/p) over `axes`, with no overflow or underflow in the powers. The gradient of a zero element is 0.
Tensor norm(const Tensor& x, const Axes& axes = all_axes, const NormOptions& options = {});

/// Whether any element over `axes` is not zero; false of no elements.
Tensor any(const Tensor& x, const Axes& axes = all_axes, const ReduceOptions& options = {});
/// Whether no element over `axes` is zero; true of no elements.
Tensor all(const Tensor& x, const Axes& axes = all_axes, const ReduceOptions& options = {});

}  // namespace subgrad
