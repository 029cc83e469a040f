#pragma once

#include <subgrad/core/tensor.hpp>

#include <optional>

namespace subgrad {

/// What becomes of the losses of the single examples.
enum class Reduction : uint8_t { mean, sum, none };

constexpr const char* name_of(Reduction reduction) {
  constexpr const char* names[] = {"mean", "sum", "none"};
  return names[static_cast<int>(reduction)];
}

struct CrossEntropyOptions {
  /// Examples with this label have no loss, and do not count towards the mean.
  std::optional<int64_t> ignore_index = std::nullopt;
  double label_smoothing = 0;
  Reduction reduction = Reduction::mean;
  /// [C]. It multiplies the term of each class. With labels, the mean divides by the sum of their weights.
  Tensor weight = {};
};

/// The negative log-likelihood of `target` under softmax(logits), for logits of shape [C], [N, C] or [N, C, ...].
/// `target` holds labels from 0 to C - 1 in that shape without C, or probabilities in the whole of it.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

// In these, one operand may broadcast to the shape of the other. Shapes such as [N, 1] and [N], which would pair every
// prediction with every target, are a `ShapeError`.

/// The squared difference.
Tensor mse_loss(const Tensor& x, const Tensor& target, const LossOptions& options = {});
/// The cross-entropy of sigmoid(logits) against `target`, the probability of class 1, without overflow.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target, const LossOptions& options = {});

}  // namespace subgrad
