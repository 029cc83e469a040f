#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad {

struct KeysAndValues {
  Tensor keys;
  Tensor values;
};

/// The keys and the values that one attention layer has seen, for decoding. Its room doubles as it fills, so a step
/// copies only its own. A copy of a cache goes on by itself, as the branches of a beam search do.
class KeyValueCache {
 public:
  /// Adds `keys` [..., length, width] and `values` [..., length, any], and returns all so far. Their other sizes, their
  /// dtypes and their device must stay the same. Gradients flow through tracked ones, at the cost of a copy of all.
  KeysAndValues append(const Tensor& keys, const Tensor& values);

  /// The positions so far, which is also the position of the next.
  int64_t size() const { return size_; }
  /// Forgets the positions from `size` on. At 0 it takes any shapes again.
  void truncate(int64_t size);
  /// Makes row i of the first axis what row `rows[i]` was: the beams that go on, or the sequences that have not ended.
  void select(const Tensor& rows);

 private:
  KeysAndValues held_;
  int64_t size_ = 0;
};

}  // namespace subgrad
