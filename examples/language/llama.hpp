#pragma once

// The Llama family, with the tensor names of Hugging Face's Transformers.

#include <subgrad/subgrad.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace examples {

namespace sg = subgrad;

struct LlamaConfig {
  /// From the config.json in `folder`. A setting that this model cannot follow is an `IoError` that names it.
  explicit LlamaConfig(const std::string& folder);

  int64_t vocabulary, width, inner_width, layers, heads, key_heads, head_width, positions;
  double eps, dropout;
  bool has_attention_bias, has_mlp_bias, ties_head;
  /// The angle by which each pair of a head turns from one position to the next.
  std::vector<float> frequencies;
  /// The tokens that end a text.
  std::vector<int64_t> ends;
};

/// A linear layer that can be given an update of low rank.
struct Projection : sg::Module {
  Projection(int64_t inputs, int64_t outputs, bool bias) : plain(inputs, outputs, {.bias = bias}) {}

  sg::Tensor operator()(const sg::Tensor& x) const { return lora ? (*lora)(x) : plain(x); }
  void name_parts(sg::Parts& parts) override { lora ? parts.module("", lora) : parts.module("", plain); }

  sg::Linear plain;
  std::optional<sg::LoraLinear> lora;
};

struct LlamaLayer : sg::Module {
  explicit LlamaLayer(const LlamaConfig& config);

  sg::Tensor operator()(const sg::Tensor& x, const sg::Rotary& rotary, sg::KeyValueCache* cache) const;
  std::vector<std::pair<const char*, Projection*>> projections();
  void name_parts(sg::Parts& parts) override;

  sg::RMSNorm attention_norm, mlp_norm;
  Projection query, key, value, output, gate, up, down;
  int64_t head_width;
  double dropout;
};

struct Llama : sg::Module {
  explicit Llama(const LlamaConfig& config);

  /// From tokens [batch, length] to the states [batch, length, width] that the head reads. `caches` is empty, or has
  /// one for each layer, and the tokens then follow those that they hold.
  sg::Tensor states(const sg::Tensor& tokens, std::span<sg::KeyValueCache> caches = {}) const;
  const sg::Tensor& head_weight() const { return head ? head->weight : embedding.weight; }
  sg::Tensor logits(const sg::Tensor& states) const { return sg::linear(states, head_weight()); }

  /// Under their dotted names.
  std::map<std::string, Projection*> projections();
  void name_parts(sg::Parts& parts) override;

  LlamaConfig config;
  sg::Embedding embedding;
  std::vector<LlamaLayer> layers;
  sg::RMSNorm norm;
  std::optional<sg::Linear> head;
};

/// The model of a folder, frozen and in eval mode.
Llama load_llama(const std::string& folder, sg::DType dtype, sg::Device device);

}  // namespace examples
