#pragma once

#include <subgrad/ops/nn/losses.hpp>

namespace subgrad {

struct LinearCrossEntropyOptions {
  /// [classes], or undefined.
  Tensor bias = {};
  /// These three are as in `cross_entropy`.
  std::optional<int64_t> ignore_index = std::nullopt;
  double label_smoothing = 0;
  Reduction reduction = Reduction::mean;
  /// The classes whose logits exist at one time. By default, enough for 4 million logits, and at least 1,024.
  std::optional<int64_t> block = std::nullopt;
};

/// The cross-entropy of `linear(x, weight, bias)` against integer `labels`, for `x` [..., width], `weight` [classes,
/// width] and `labels` [...]. It never holds all the logits: backward computes each block of them again. Half types
/// give float32.
Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& labels,
                            const LinearCrossEntropyOptions& options = {});

}  // namespace subgrad
