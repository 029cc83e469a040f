#pragma once

#include <subgrad/core/tensor.hpp>

#include <optional>

namespace subgrad {

/// They apply in this order, as in Hugging Face's Transformers.
struct SamplingOptions {
  /// Divides the logits. At 0, only the first of the largest stays.
  double temperature = 1;
  /// Keeps this many of the likeliest tokens.
  std::optional<int64_t> top_k = std::nullopt;
  /// Keeps the fewest of the likeliest tokens whose probabilities add up to this.
  double top_p = 1;
};

/// `logits` [..., vocabulary] at that temperature, with -inf for each token that is left out. A token that ties with
/// one that is kept by `top_k` or `top_p` is kept too. Half types give float32.
Tensor filter_logits(const Tensor& logits, const SamplingOptions& options);

/// One int64 token for each row of `logits`, drawn from the softmax of `filter_logits`. The result lacks the last axis.
Tensor sample_tokens(const Tensor& logits, const SamplingOptions& options = {});

}  // namespace subgrad
