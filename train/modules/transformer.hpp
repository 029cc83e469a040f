#pragma once

#include <subgrad/ops/elementwise/activations.hpp>
#include <subgrad/train/modules/multihead_attention.hpp>
#include <subgrad/train/modules/norms.hpp>
#include <subgrad/train/modules/sequential.hpp>

namespace subgrad {

struct TransformerLayerOptions {
  /// The width between the two linear layers.
  int64_t feedforward = 2048;
  /// Of the attention weights, of the activations and of what each block adds, in training.
  double dropout = 0.1;
  /// An op such as `gelu`, a lambda or a module.
  Layer activation = relu;
  /// Of the norms.
  double eps = 1e-5;
  /// Inputs and outputs are [batch, length, width] in place of [length, batch, width].
  bool batch_first = false;
  /// Each block normalises its input, in place of the sum that follows it.
  bool norm_first = false;
  bool bias = true;
};

namespace detail {

/// What the layers of encoders and decoders share.
class TransformerLayer : public Module {
 public:
  MultiheadAttention self_attn;
  Linear linear1;
  Linear linear2;
  LayerNorm norm1;
  LayerNorm norm2;
  Layer activation;

 protected:
  TransformerLayer(const char* name, int64_t width, int64_t heads, const TransformerLayerOptions& options);
  /// `x` plus what `block` makes of it, with `norm` before the block or after the sum.
  Tensor residual(const Tensor& x, const LayerNorm& norm, const std::function<Tensor(const Tensor&)>& block) const;
  Tensor feed_forward(const Tensor& x) const;
  std::string settings() const override;

 private:
  Tensor dropped(const Tensor& x) const;

  double dropout_;
  bool norm_first_;
};

}  // namespace detail

/// Self-attention and then two linear layers, each block with a residual sum and a norm. The batch axis may be left
/// out.
class TransformerEncoderLayer : public detail::TransformerLayer {
 public:
  TransformerEncoderLayer(int64_t width, int64_t heads, const TransformerLayerOptions& options = {});
  Tensor operator()(const Tensor& x, const AttentionMasks& masks = {}) const;

 protected:
  void name_parts(Parts& parts) override;
};

/// The same, with attention to an encoder's output, the `memory`, between the two blocks.
class TransformerDecoderLayer : public detail::TransformerLayer {
 public:
  TransformerDecoderLayer(int64_t width, int64_t heads, const TransformerLayerOptions& options = {});
  Tensor operator()(const Tensor& x, const Tensor& memory, const AttentionMasks& masks = {},
                    const AttentionMasks& memory_masks = {}) const;

  MultiheadAttention multihead_attn;
  LayerNorm norm3;

 protected:
  void name_parts(Parts& parts) override;
};

/// `count` clones of `layer`, applied in turn, and then `norm` if there is one. As in PyTorch, the clones start equal.
class TransformerEncoder : public Module {
 public:
  TransformerEncoder(const TransformerEncoderLayer& layer, int64_t count, std::optional<LayerNorm> norm = std::nullopt);
  Tensor operator()(const Tensor& x, const AttentionMasks& masks = {}) const;

  std::vector<TransformerEncoderLayer> layers;
  std::optional<LayerNorm> norm;

 protected:
  void name_parts(Parts& parts) override;
};

/// Likewise for decoder layers, which all see the same `memory`.
class TransformerDecoder : public Module {
 public:
  TransformerDecoder(const TransformerDecoderLayer& layer, int64_t count, std::optional<LayerNorm> norm = std::nullopt);
  Tensor operator()(const Tensor& x, const Tensor& memory, const AttentionMasks& masks = {},
                    const AttentionMasks& memory_masks = {}) const;

  std::vector<TransformerDecoderLayer> layers;
  std::optional<LayerNorm> norm;

 protected:
  void name_parts(Parts& parts) override;
};

}  // namespace subgrad
