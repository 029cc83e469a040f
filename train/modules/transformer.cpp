#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/random/random.hpp>
#include <subgrad/train/modules/transformer.hpp>
#include <subgrad/train/settings.hpp>

namespace subgrad {

using namespace detail;

namespace {

MultiheadAttention attention_for(int64_t width, int64_t heads, const TransformerLayerOptions& options) {
  return {width, heads, {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first}};
}

LayerNorm norm_for(int64_t width, const TransformerLayerOptions& options) {
  return LayerNorm(width, {.eps = options.eps, .bias = options.bias});
}

template <class M>
std::vector<M> clones(const char* name, const M& layer, int64_t count) {
  std::vector<M> layers;
  for (int64_t i = SettingsOf(name).at_least("count", count, 1); i > 0; --i) layers.push_back(clone(layer));
  return layers;
}

}  // namespace

TransformerLayer::TransformerLayer(const char* name, int64_t width, int64_t heads,
                                   const TransformerLayerOptions& options)
    : self_attn(attention_for(width, heads, options)),
      linear1(width, SettingsOf(name).at_least("feedforward", options.feedforward, 1), {.bias = options.bias}),
      linear2(options.feedforward, width, {.bias = options.bias}),
      norm1(norm_for(width, options)),
      norm2(norm_for(width, options)),
      activation(options.activation),
      dropout_(options.dropout),
      norm_first_(options.norm_first) {}

Tensor TransformerLayer::dropped(const Tensor& x) const {
  return training() && dropout_ > 0 ? dropout(x, dropout_) : x;
}

Tensor TransformerLayer::residual(const Tensor& x, const LayerNorm& norm,
                                  const std::function<Tensor(const Tensor&)>& block) const {
  return norm_first_ ? x + dropped(block(norm(x))) : norm(x + dropped(block(x)));
}

Tensor TransformerLayer::feed_forward(const Tensor& x) const { return linear2(dropped(activation(linear1(x)))); }

std::string TransformerLayer::settings() const {
  return text(linear1.weight.size(1), dropout_ > 0 ? text(", dropout ", dropout_) : "",
              norm_first_ ? ", norm first" : "");
}

TransformerEncoderLayer::TransformerEncoderLayer(int64_t width, int64_t heads, const TransformerLayerOptions& options)
    : TransformerLayer("TransformerEncoderLayer", width, heads, options) {}

Tensor TransformerEncoderLayer::operator()(const Tensor& input, const AttentionMasks& masks) const {
  return hooked(input, [&](const Tensor& x) {
    const Tensor mixed = residual(x, norm1, [&](const Tensor& y) { return self_attn(y, masks); });
    return residual(mixed, norm2, [&](const Tensor& y) { return feed_forward(y); });
  });
}

void TransformerEncoderLayer::name_parts(Parts& parts) {
  parts.module("self_attn", self_attn);
  parts.module("linear1", linear1);
  parts.module("linear2", linear2);
  parts.module("norm1", norm1);
  parts.module("norm2", norm2);
  if (Module* const module = activation.module()) parts.module("activation", *module);
}

TransformerDecoderLayer::TransformerDecoderLayer(int64_t width, int64_t heads, const TransformerLayerOptions& options)
    : TransformerLayer("TransformerDecoderLayer", width, heads, options),
      multihead_attn(attention_for(width, heads, options)),
      norm3(norm_for(width, options)) {}

Tensor TransformerDecoderLayer::operator()(const Tensor& input, const Tensor& memory, const AttentionMasks& masks,
                                           const AttentionMasks& memory_masks) const {
  return hooked(input, [&](const Tensor& x) {
    const Tensor mixed = residual(x, norm1, [&](const Tensor& y) { return self_attn(y, masks); });
    const Tensor informed =
        residual(mixed, norm2, [&](const Tensor& y) { return multihead_attn(y, memory, memory, memory_masks); });
    return residual(informed, norm3, [&](const Tensor& y) { return feed_forward(y); });
  });
}

void TransformerDecoderLayer::name_parts(Parts& parts) {
  parts.module("self_attn", self_attn);
  parts.module("multihead_attn", multihead_attn);
  parts.module("linear1", linear1);
  parts.module("linear2", linear2);
  parts.module("norm1", norm1);
  parts.module("norm2", norm2);
  parts.module("norm3", norm3);
  if (Module* const module = activation.module()) parts.module("activation", *module);
}

TransformerEncoder::TransformerEncoder(const TransformerEncoderLayer& layer, int64_t count,
                                       std::optional<LayerNorm> norm)
    : layers(clones("TransformerEncoder", layer, count)), norm(std::move(norm)) {}

Tensor TransformerEncoder::operator()(const Tensor& input, const AttentionMasks& masks) const {
  return hooked(input, [&](Tensor x) {
    for (const TransformerEncoderLayer& layer : layers) x = layer(x, masks);
    return norm ? (*norm)(x) : x;
  });
}

void TransformerEncoder::name_parts(Parts& parts) {
  parts.module("layers", layers);
  parts.module("norm", norm);
}

TransformerDecoder::TransformerDecoder(const TransformerDecoderLayer& layer, int64_t count,
                                       std::optional<LayerNorm> norm)
    : layers(clones("TransformerDecoder", layer, count)), norm(std::move(norm)) {}

Tensor TransformerDecoder::operator()(const Tensor& input, const Tensor& memory, const AttentionMasks& masks,
                                      const AttentionMasks& memory_masks) const {
  return hooked(input, [&](Tensor x) {
    for (const TransformerDecoderLayer& layer : layers) x = layer(x, memory, masks, memory_masks);
    return norm ? (*norm)(x) : x;
  });
}

void TransformerDecoder::name_parts(Parts& parts) {
  parts.module("layers", layers);
  parts.module("norm", norm);
}

}  // namespace subgrad
