#pragma once

// Losses that measure how far a prediction is from its target.

#include <subgrad/ops/nn/losses.hpp>

namespace subgrad {

struct HuberOptions {
  Reduction reduction = Reduction::mean;
  /// The error at which the parabola becomes a line. It is above 0.
  double delta = 1;
};

struct SmoothL1Options {
  Reduction reduction = Reduction::mean;
  /// The error at which the parabola becomes a line. With 0 the loss is `l1_loss`.
  double beta = 1;
};

// These three take their operands as `mse_loss` does.

/// The absolute difference. Its slope at 0 is 0.
Tensor l1_loss(const Tensor& x, const Tensor& target, const LossOptions& options = {});
/// Half the squared difference up to `delta`, and a line of slope `delta` beyond.
Tensor huber_loss(const Tensor& x, const Tensor& target, const HuberOptions& options = {});
/// `huber_loss` divided by `beta`, so that the line has slope 1.
Tensor smooth_l1_loss(const Tensor& x, const Tensor& target, const SmoothL1Options& options = {});

struct CosineOptions {
  /// A shorter vector counts as having this length.
  double eps = 1e-8;
};

/// The cosine of the angle between the vectors along `axis`, after `x` and `y` are broadcast. A zero vector gives 0.
Tensor cosine_similarity(const Tensor& x, const Tensor& y, int64_t axis = 1, const CosineOptions& options = {});

struct CosineEmbeddingOptions {
  double margin = 0;
  Reduction reduction = Reduction::mean;
};

/// For pairs of vectors along the last axis: 1 - cosine where `target` is 1, max(cosine - margin, 0) where it is -1,
/// and 0 elsewhere. `target` has the shape of the pairs without that axis.
Tensor cosine_embedding_loss(const Tensor& x, const Tensor& y, const Tensor& target,
                             const CosineEmbeddingOptions& options = {});

}  // namespace subgrad
