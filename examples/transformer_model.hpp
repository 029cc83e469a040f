#pragma once

// A decoder in the manner of GPT-2, by default of the size that nanoGPT trains on a CPU.

#include <subgrad/subgrad.hpp>

#include <cmath>
#include <vector>

namespace examples {

namespace sg = subgrad;

struct TransformerSize {
  int64_t vocabulary = 65;
  int64_t context = 64;
  int64_t layers = 4;
  int64_t heads = 4;
  int64_t width = 128;
};

struct Block : sg::Module {
  Block(int64_t width, int64_t heads)
      : norm1(width, {.bias = false}),
        attention(width, heads, {.bias = false, .batch_first = true}),
        norm2(width, {.bias = false}),
        mlp{sg::Linear(width, 4 * width, {.bias = false}), sg::gelu, sg::Linear(4 * width, width, {.bias = false})} {}

  sg::Tensor operator()(const sg::Tensor& x) const {
    const sg::Tensor y = x + attention(norm1(x), {.causal = true});
    return y + mlp(norm2(y));
  }

  void name_parts(sg::Parts& parts) override {
    parts.module("norm1", norm1);
    parts.module("attention", attention);
    parts.module("norm2", norm2);
    parts.module("mlp", mlp);
  }

  sg::LayerNorm norm1;
  sg::MultiheadAttention attention;
  sg::LayerNorm norm2;
  sg::Sequential mlp;
};

/// From tokens [batch, length] to the logits of each next token, [batch, length, vocabulary].
struct Transformer : sg::Module {
  explicit Transformer(const TransformerSize& size)
      : tokens(size.vocabulary, size.width),
        positions(size.context, size.width),
        norm(size.width, {.bias = false}),
        head(size.width, size.vocabulary, {.bias = false}) {
    for (int64_t i = 0; i < size.layers; ++i) blocks.emplace_back(size.width, size.heads);
    head.weight = tokens.weight;

    // Matrices start small, and smaller still where they add to the residual stream.
    const sg::NoGrad no_grad;
    for (const auto& [name, weight] : named_parameters()) {
      const bool residual = name.ends_with("out_proj.weight") || name.ends_with("mlp.2.weight");
      const double deviation = residual ? 0.02 / std::sqrt(2 * size.layers) : 0.02;
      if (weight.rank() == 2) sg::assign(weight, sg::randn(weight.shape()) * deviation);
    }
  }

  sg::Tensor operator()(const sg::Tensor& text) const {
    const sg::DefaultDevice beside_the_text(text.device());
    sg::Tensor x = tokens(text) + positions(sg::arange(text.size(1)));
    for (const Block& block : blocks) x = block(x);
    return head(norm(x));
  }

  void name_parts(sg::Parts& parts) override {
    parts.module("tokens", tokens);
    parts.module("positions", positions);
    parts.module("blocks", blocks);
    parts.module("norm", norm);
    parts.module("head", head);
  }

  sg::Embedding tokens, positions;
  std::vector<Block> blocks;
  sg::LayerNorm norm;
  sg::Linear head;
};

}  // namespace examples
