#pragma once

#include <subgrad/train/modules/module.hpp>

namespace subgrad {

struct LinearOptions {
  bool bias = true;
};

/// x weight^T + bias, for `x` [..., inputs].
class Linear : public Module {
 public:
  Linear(int64_t inputs, int64_t outputs, const LinearOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Tensor weight;  // [outputs, inputs]
  Tensor bias;    // [outputs], or undefined

 protected:
  void name_parts(Parts& parts) override;
  std::string settings() const override;
};

struct EmbeddingOptions {
  /// This row starts as zeros and gets no gradient.
  std::optional<int64_t> padding_index = std::nullopt;
  /// Each row that is looked up and whose norm is above this is first scaled down to it, in `weight` itself.
  std::optional<double> max_norm = std::nullopt;
  /// The p of that norm.
  double norm_type = 2;
  /// The gradient is kept as the rows that were looked up, and an optimizer updates only those and their statistics.
  bool sparse = false;
};

/// A table of vectors: integer indices [...] give [..., width].
class Embedding : public Module {
 public:
  Embedding(int64_t rows, int64_t width, const EmbeddingOptions& options = {});
  Tensor operator()(const Tensor& indices) const;

  Tensor weight;  // [rows, width]

 protected:
  void name_parts(Parts& parts) override;
  std::string settings() const override;

 private:
  void limit_norms(const Tensor& indices) const;

  EmbeddingOptions options_;  // with the padding index counted from the front
};

}  // namespace subgrad
