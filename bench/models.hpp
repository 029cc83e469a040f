#pragma once

// The models of the training steps, written once over the ops of either library.

#include "side.hpp"

namespace bench {

/// So small that a model does not learn its one batch, after which its gradients would be subnormal and slow.
inline constexpr double training_rate = 1e-8;

struct ModelShapes {
  std::vector<Sizes> parameters;
  Sizes examples;
  Sizes labels;
  int64_t classes;
};

inline ModelShapes model_shapes(Op model) {
  if (model == Op::mlp) return {{{256, 784}, {256}, {10, 256}, {10}}, {64, 784}, {64}, 10};
  if (model == Op::cnn) {
    return {
        {{16, 1, 3, 3}, {16}, {32, 16, 3, 3}, {32}, {128, 1568}, {128}, {10, 128}, {10}}, {64, 1, 28, 28}, {64}, 10};
  }
  ModelShapes shapes{{{65, 128}, {64, 128}, {128}}, {12, 64}, {768}, 65};
  for (int layer = 0; layer < 4; ++layer) {
    shapes.parameters.insert(shapes.parameters.end(), {{128}, {384, 128}, {128, 128}, {128}, {512, 128}, {128, 512}});
  }
  return shapes;
}

/// The transformer of the examples: 4 layers of 4 heads, with no biases and with tied embeddings.
template <class Ops, class Tensor>
Tensor transformer_logits(const std::vector<Tensor>& p, const Tensor& tokens) {
  Tensor x = Ops::embedding(p[0], tokens) + p[1];
  for (const Tensor* w = &p[3]; w < p.data() + p.size(); w += 6) {
    std::vector<Tensor> qkv = Ops::thirds(Ops::linear(Ops::layer_norm(x, w[0], {}), w[1], {}));
    for (Tensor& part : qkv) part = Ops::swap_heads(Ops::reshape(part, {12, 64, 4, 32}));
    const Tensor mixed = Ops::swap_heads(Ops::causal_attention(qkv[0], qkv[1], qkv[2]));
    x = x + Ops::linear(Ops::reshape(mixed, {12, 64, 128}), w[2], {});
    x = x + Ops::linear(Ops::gelu(Ops::linear(Ops::layer_norm(x, w[3], {}), w[4], {})), w[5], {});
  }
  return Ops::reshape(Ops::linear(Ops::layer_norm(x, p[2], {}), p[0], {}), {-1, 65});
}

template <class Ops, class Tensor>
Tensor model_logits(Op model, const std::vector<Tensor>& p, Tensor x) {
  if (model == Op::transformer) return transformer_logits<Ops>(p, x);
  size_t next = 0;
  for (; model == Op::cnn && next < 4; next += 2)
    x = Ops::max_pool(Ops::relu(Ops::conv(x, p[next], p[next + 1], 1)), 2);
  x = Ops::relu(Ops::linear(Ops::reshape(x, {64, -1}), p[next], p[next + 1]));
  return Ops::linear(x, p[next + 2], p[next + 3]);
}

/// Takes the `gradients` of one example after another, stacks each weight's, and returns those of the first.
template <class Tensor>
Tensor stacked_gradients(const Tensor& xs, const Tensor& labels, const auto& gradients, const auto& stack) {
  std::vector<std::vector<Tensor>> by_weight;
  for (int64_t example = 0; example < xs.size(0); ++example) {
    const std::vector<Tensor> own = gradients(xs[example], labels[example]);
    by_weight.resize(own.size());
    for (size_t i = 0; i < own.size(); ++i) by_weight[i].push_back(own[i]);
  }
  for (std::vector<Tensor>& each : by_weight) each = {stack(each)};
  return by_weight[0][0];
}

/// Multiplies and adds by turns.
template <class Tensor>
Tensor chain(const std::vector<Tensor>& x, int64_t length) {
  Tensor y = x[0];
  for (int64_t i = 0; i < length; ++i) y = i % 2 == 0 ? y * x[1] : y + x[2];
  return y;
}

}  // namespace bench
