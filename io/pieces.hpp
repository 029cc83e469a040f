#pragma once

// Large tensors go to and from files a piece at a time, so that no second copy of one is needed.

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// Elements that follow each other in row-major order, and that a view can hold whatever the strides.
struct Piece {
  Shape shape;
  /// The place of its first element in that order.
  int64_t first = 0;

  /// Those elements of `whole`, as an untracked view.
  Tensor of(const Tensor& whole) const;
};

/// Visits, in order, pieces of at most `most` elements that make up a tensor of `shape`.
void for_each_piece(const Shape& shape, int64_t most, FunctionRef<void(const Piece&)> visit);

/// Memory on the host that holds one piece after another, of any dtype.
class PieceBuffer {
 public:
  static constexpr int64_t elements = int64_t{1} << 16;

  PieceBuffer();
  /// A contiguous tensor in this memory.
  Tensor as(const Piece& piece, DType dtype) const;

 private:
  Tensor memory_;
};

}  // namespace subgrad::detail
