#pragma once

#include <subgrad/ops/nn/losses.hpp>

namespace subgrad {

struct CtcOptions {
  /// The class that stands for no label.
  int64_t blank = 0;
  /// The mean first divides each loss by the length of its target, or by 1 for an empty one.
  Reduction reduction = Reduction::mean;
  /// Gives 0 in place of an infinite loss.
  bool zero_infinity = false;
};

/// Connectionist temporal classification: minus the log of the probability, over all alignments, that the frames of
/// `log_probs` [T, N, C] spell the labels of `targets` [N, S]. The two integer vectors [N] say how many frames and
/// labels count; the rest are not read. A target that its frames cannot spell has an infinite loss, and no gradient.
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options = {});

}  // namespace subgrad
