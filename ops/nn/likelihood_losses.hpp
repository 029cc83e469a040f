#pragma once

// Losses of probabilities and of their logarithms.

#include <subgrad/ops/nn/losses.hpp>

namespace subgrad {

struct NllOptions {
  /// Examples with this label have no loss, and do not count towards the mean.
  std::optional<int64_t> ignore_index = std::nullopt;
  Reduction reduction = Reduction::mean;
  /// [C]. It multiplies the loss of each example of a class, and the mean divides by the sum of those weights.
  Tensor weight = {};
};

/// Minus the element of `log_probs` at each label. The shapes are those of `cross_entropy`.
Tensor nll_loss(const Tensor& log_probs, const Tensor& target, const NllOptions& options = {});

struct KlDivOptions {
  Reduction reduction = Reduction::mean;
  /// Whether the target too holds logarithms.
  bool log_target = false;
  /// The mean divides by the size of axis 0, not by the count of elements. That is the divergence of an example.
  bool batch_mean = false;
};

/// target * (log(target) - log_probs), for operands as in `mse_loss`. A target of probability 0 has no loss and no
/// gradient, whatever is beside it.
Tensor kl_div(const Tensor& log_probs, const Tensor& target, const KlDivOptions& options = {});

struct BinaryLossOptions {
  Reduction reduction = Reduction::mean;
  /// It multiplies the losses, and must broadcast to their shape. The mean still divides by their count.
  Tensor weight = {};
};

/// The cross-entropy of the probabilities of class 1 against `target`, for operands as in `mse_loss`. A logarithm
/// counts as at least -100, and a probability that is not from 0 to 1 is a `ValueError`.
Tensor binary_cross_entropy(const Tensor& probs, const Tensor& target, const BinaryLossOptions& options = {});

struct WeightedBinaryLossOptions {
  Reduction reduction = Reduction::mean;
  /// As in `BinaryLossOptions`.
  Tensor weight = {};
  /// Likewise, but it multiplies only the term of class 1.
  Tensor pos_weight = {};
};

/// `binary_cross_entropy_with_logits` with weights.
Tensor weighted_binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                                 const WeightedBinaryLossOptions& options);

/// What `cross_entropy` calls if it is given `options.weight`, and so the op that a graph or a case then names.
Tensor weighted_cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options);

}  // namespace subgrad
