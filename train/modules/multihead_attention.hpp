#pragma once

#include <subgrad/train/modules/linear.hpp>

namespace subgrad {

struct MultiheadAttentionOptions {
  /// Of the attention weights, in training.
  double dropout = 0;
  bool bias = true;
  /// The widths of the keys and the values that are passed in, if not that of the queries.
  std::optional<int64_t> key_width = std::nullopt;
  std::optional<int64_t> value_width = std::nullopt;
  /// Inputs and outputs are [batch, length, width] in place of [length, batch, width].
  bool batch_first = false;
  /// Appends a learnt key and value to those of each sequence. No mask hides them.
  bool add_bias_kv = false;
  /// Likewise appends a key and a value of zeros, after those.
  bool add_zero_attn = false;
};

/// Which keys a query may not see; all three apply together. As in PyTorch's module, and unlike in the `attention` op,
/// a bool mask is true where a query may NOT look. A floating one adds to the scores.
struct AttentionMasks {
  /// Query i sees keys 0 to i only.
  bool causal = false;
  /// [queries, keys] or [batch * heads, queries, keys].
  Tensor mask = {};
  /// [batch, keys].
  Tensor key_padding = {};
};

/// Attention with several heads, between a projection of its inputs and one of its output. The batch axis may be left
/// out. A query that sees no key attends to zeros.
class MultiheadAttention : public Module {
 public:
  MultiheadAttention(int64_t width, int64_t heads, const MultiheadAttentionOptions& options = {});

  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionMasks& masks = {}) const;
  /// Self-attention.
  Tensor operator()(const Tensor& x, const AttentionMasks& masks = {}) const { return (*this)(x, x, x, masks); }
  /// How much each query attends to each key, before dropout: [batch, heads, queries, keys].
  Tensor weights(const Tensor& query, const Tensor& key, const AttentionMasks& masks = {}) const;

  /// [3 * width, width], for queries, keys and values in turn. If their widths differ, the next three replace it.
  Tensor in_proj_weight;
  Tensor q_proj_weight;
  Tensor k_proj_weight;
  Tensor v_proj_weight;
  Tensor in_proj_bias;  // [3 * width], or undefined
  Tensor bias_k;        // [1, 1, width], or undefined
  Tensor bias_v;
  Linear out_proj;

 protected:
  void name_parts(Parts& parts) override;
  std::string settings() const override;

 private:
  std::vector<Tensor> project(const std::vector<Tensor>& inputs) const;
  AttentionMasks append_keys(std::vector<Tensor>& projected, const AttentionMasks& masks) const;

  int64_t heads_;
  double dropout_;
  bool batch_first_;
  bool add_zero_attn_;
};

}  // namespace subgrad
