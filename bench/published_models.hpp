#pragma once

// ResNet-18, MobileNetV2, GPT-2 and a Llama, with random weights, written once over the ops of either library.

#include <optional>

#include "side.hpp"

namespace bench {

/// Hands a model its tensors in the order in which it asks for them. The first pass draws them, the same in each
/// library.
template <class Ops>
class Weights {
 public:
  using Tensor = typename Ops::Tensor;

  Weights(std::string dtype, bool channels_last) : dtype_(std::move(dtype)), channels_last_(channels_last) {}

  void rewind() { next_ = 0; }
  const std::vector<Tensor>& trained() const { return trained_; }

  Tensor matrix(const Sizes& shape, bool trains = true) { return next(shape, std::nullopt, trains, dtype_); }
  Tensor filled(int64_t size, float value, bool trains = true) { return next({size}, value, trains, dtype_); }
  Tensor adapter(const Sizes& shape) { return next(shape, std::nullopt, true, "float32"); }

 private:
  Tensor next(const Sizes& shape, std::optional<float> value, bool trains, const std::string& dtype) {
    if (next_ < all_.size()) return all_[next_++];
    const Tensor values = Ops::draw(value ? Draw{shape, 0, *value, *value} : Draw::weights(shape, matrices_++), dtype);
    all_.push_back(channels_last_ && shape.size() == 4 ? Ops::channels_last_filters(values) : values);
    if (trains) trained_.push_back(all_.back() = Ops::variable(all_.back()));
    return all_[next_++];
  }

  std::string dtype_;
  bool channels_last_;
  uint32_t matrices_ = 0;
  size_t next_ = 0;
  std::vector<Tensor> all_;
  std::vector<Tensor> trained_;
};

template <class Ops>
struct ImageModels {
  using Tensor = typename Ops::Tensor;

  /// A convolution and its batch norm.
  Tensor layer(const Tensor& x, int64_t filters, int64_t kernel, int64_t stride, bool depthwise = false) {
    const Tensor drawn = weights.matrix({filters, depthwise ? 1 : x.size(1), kernel, kernel});
    const Tensor y = Ops::conv(x, drawn, {}, stride);
    const Tensor weight = weights.filled(filters, 1);
    const Tensor bias = weights.filled(filters, 0);
    const Tensor mean = weights.filled(filters, 0, false);
    return Ops::batch_norm(y, weight, bias, mean, weights.filled(filters, 1, false), training);
  }

  Tensor classifier(const Tensor& x) {
    const Tensor weight = weights.matrix({1000, x.size(1)});
    return Ops::linear(Ops::plane_means(x), weight, weights.filled(1000, 0));
  }

  Tensor resnet18(Tensor x) {
    x = Ops::max_pool(Ops::relu(layer(x, 64, 7, 2)), 3);
    for (const int64_t width : {64, 64, 128, 128, 256, 256, 512, 512}) {
      const int64_t stride = width == x.size(1) ? 1 : 2;
      const Tensor y = layer(Ops::relu(layer(x, width, 3, stride)), width, 3, 1);
      x = Ops::relu(Ops::sum_into(y, stride == 1 ? x : layer(x, width, 1, stride)));
    }
    return classifier(x);
  }

  Tensor mobilenet_v2(Tensor x) {
    struct Stage {
      int64_t expansion, width, blocks, stride;
    };
    x = Ops::relu6(layer(x, 32, 3, 2));
    for (const Stage stage : {Stage{1, 16, 1, 1},
                              {6, 24, 2, 2},
                              {6, 32, 3, 2},
                              {6, 64, 4, 2},
                              {6, 96, 3, 1},
                              {6, 160, 3, 2},
                              {6, 320, 1, 1}}) {
      for (int64_t block = 0; block < stage.blocks; ++block) {
        const int64_t hidden = x.size(1) * stage.expansion;
        Tensor y = stage.expansion > 1 ? Ops::relu6(layer(x, hidden, 1, 1)) : x;
        y = Ops::relu6(layer(y, hidden, 3, block == 0 ? stage.stride : 1, true));
        y = layer(y, stage.width, 1, 1);
        x = block == 0 ? y : x + y;
      }
    }
    return classifier(Ops::relu6(layer(x, 1280, 1, 1)));
  }

  Weights<Ops>& weights;
  bool training;
};

/// With 124M weights at 1024 tokens. The last layer shares its matrix with the embedding.
template <class Ops>
struct Gpt2 {
  using Tensor = typename Ops::Tensor;
  static constexpr int64_t layers = 12, width = 768, heads = 12;

  Tensor project(const Tensor& x, int64_t outputs) {
    const Tensor weight = weights.matrix({outputs, x.size(-1)});
    return Ops::linear(x, weight, weights.filled(outputs, 0));
  }
  Tensor norm(const Tensor& x) {
    const Tensor weight = weights.filled(width, 1);
    return Ops::layer_norm(x, weight, weights.filled(width, 0));
  }
  Tensor attend(const Tensor& x) {
    std::vector<Tensor> qkv = Ops::thirds(project(norm(x), 3 * width));
    for (Tensor& part : qkv) part = Ops::swap_heads(Ops::reshape(part, {x.size(0), x.size(1), heads, -1}));
    const Tensor mixed = Ops::swap_heads(Ops::causal_attention(qkv[0], qkv[1], qkv[2]));
    return project(Ops::reshape(mixed, {x.size(0), x.size(1), width}), width);
  }

  /// The logits of each of `tokens` [batch, length].
  Tensor logits(const Tensor& tokens) {
    const Tensor table = weights.matrix({gpt2_vocabulary, width});
    Tensor x = Ops::embedding(table, tokens) + weights.matrix({tokens.size(1), width});
    for (int64_t layer = 0; layer < layers; ++layer) {
      x = x + attend(x);
      x = x + project(Ops::tanh_gelu(project(norm(x), 4 * width)), width);
    }
    return Ops::linear(Ops::reshape(norm(x), {-1, width}), table, {});
  }

  Weights<Ops>& weights;
};

/// With the sizes of SmolLM2-135M.
template <class Ops>
struct Llama {
  using Tensor = typename Ops::Tensor;
  static constexpr int64_t layers = 30, width = 576, hidden = 1536, heads = 9, key_heads = 3, head_width = 64;

  Tensor project(const Tensor& x, int64_t outputs, bool adapts = false) {
    Tensor y = Ops::linear(x, weights.matrix({outputs, x.size(-1)}, false), {});
    if (!adapts || !has_lora) return y;
    const Tensor down = weights.adapter({8, x.size(-1)});
    return Ops::lora(y, x, down, weights.adapter({outputs, 8}));
  }
  Tensor norm(const Tensor& x) { return Ops::rms_norm(x, weights.filled(width, 1, false)); }

  /// The logits of each of `tokens` [batch, length], which come after those in `caches`; or only of the last.
  Tensor logits(const Tensor& tokens, int64_t first, std::vector<typename Ops::Cache>* caches) {
    const int64_t batch = tokens.size(0);
    const int64_t length = tokens.size(1);
    const auto by_heads = [&](const Tensor& x) {
      return Ops::swap_heads(Ops::reshape(x, {batch, length, -1, head_width}));
    };
    const Tensor table = weights.matrix({llama_vocabulary, width}, false);
    Tensor x = Ops::embedding(table, tokens);
    const auto rotate = Ops::rotary(first, length, head_width, x);
    for (int64_t layer = 0; layer < layers; ++layer) {
      Tensor y = norm(x);
      const Tensor q = rotate(by_heads(project(y, width, true)));
      Tensor k = rotate(by_heads(project(y, key_heads * head_width)));
      Tensor v = by_heads(project(y, key_heads * head_width, true));
      if (caches != nullptr) Ops::append((*caches)[layer], first, k, v);
      x = x + project(Ops::reshape(Ops::swap_heads(Ops::grouped_attention(q, k, v)), {batch, length, width}), width);
      y = norm(x);
      const Tensor gate = Ops::silu(project(y, hidden));
      x = x + project(gate * project(y, hidden), width);
    }
    if (caches != nullptr) x = Ops::last_position(x);
    return Ops::linear(Ops::reshape(norm(x), {-1, width}), table, {});
  }

  Weights<Ops>& weights;
  bool has_lora;
};

}  // namespace bench
