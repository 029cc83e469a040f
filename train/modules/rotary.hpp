#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad {

struct RotaryOptions {
  /// Pair i of n rotates by base^(-i / n) radians for each position. Llama's configurations call it `rope_theta`.
  double base = 10000;
  /// Pairs neighbours, as GPT-J does. By default element i is paired with i + width / 2, as in Hugging Face's Llama.
  bool interleaved = false;
  /// [width / 2]: the angle of each pair for one position, in place of those from `base`. It is for scaled variants.
  Tensor frequencies = {};
};

/// Rotary position embeddings. Make one for the positions of a step, and apply it to the queries and the keys of each
/// layer. It has no parameters.
class Rotary {
 public:
  /// `positions` is [length] or [batch, length], and `width` is even. The angles are float32, as in published models,
  /// unless the positions or the frequencies are float64.
  Rotary(const Tensor& positions, int64_t width, const RotaryOptions& options = {});

  /// Rotates the first `width` elements of each head of `x` [batch, heads, length, any], and keeps its dtype. With
  /// positions for one sequence, any axes may come before the last two.
  Tensor operator()(const Tensor& x) const;

 private:
  int64_t width_;
  int64_t pair_axis_;
  // With the last axis split into the pairs, and the sign that each element of a pair gives its partner.
  Tensor cosines_;
  Tensor sines_;
};

}  // namespace subgrad
