#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>

namespace subgrad::detail::kernels::cpu {

/// As for the call `Attention`.
struct AttentionOperands {
  Array q;
  Array k;
  Array v;
  Array mask;
  int64_t diagonal;
  double scale;
  bool is_as_softmax = false;
};

void attend(const AttentionOperands& attention, const Array& out);
/// Computes the weights again, since keeping them would take memory for queries times keys.
void attend_backward(const AttentionOperands& attention, const Array& dq, const Array& dk, const Array& dv,
                     const Array& gradient);

/// Some queries' rows of scores, in a buffer that has room for whole vectors.
struct ScoreBlock {
  int64_t rows;
  int64_t keys;
  int64_t pitch;
  double scale;
  /// How many keys the first row sees, which may be under 0. Each row sees one more than the last, up to all.
  int64_t seen;
  const void* mask;
  int64_t mask_pitch;
  bool is_as_softmax;
};

/// Both work in place.
struct AttentionLoops {
  /// From products of queries and keys to weights.
  void (*forward)(const ScoreBlock& block, void* products);
  /// From the gradient of the weights to that of the products.
  void (*backward)(const ScoreBlock& block, void* gradient, const void* weights);
};
template <Isa>
AttentionLoops attention_loops(DType compute);

}  // namespace subgrad::detail::kernels::cpu
