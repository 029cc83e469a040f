#include <subgrad/core/tensor_access.hpp>
#include <subgrad/io/pieces.hpp>

namespace subgrad::detail {
namespace {

void visit_halves(Piece piece, int64_t most, FunctionRef<void(const Piece&)> visit) {
  if (numel(piece.shape) <= most) return visit(piece);
  size_t axis = 0;
  while (piece.shape[axis] == 1) ++axis;
  const int64_t size = piece.shape[axis];
  piece.shape[axis] = size / 2;
  visit_halves(piece, most, visit);
  piece.first += numel(piece.shape);
  piece.shape[axis] = size - size / 2;
  visit_halves(piece, most, visit);
}

}  // namespace

Tensor Piece::of(const Tensor& whole) const {
  int64_t offset = 0;
  int64_t rest = first;
  for (size_t axis = shape.size(); rest > 0 && axis-- > 0; rest /= whole.shape()[axis]) {
    offset += rest % whole.shape()[axis] * whole.strides()[axis];
  }
  return view_of(whole, Layout(shape, whole.strides()), offset);
}

void for_each_piece(const Shape& shape, int64_t most, FunctionRef<void(const Piece&)> visit) {
  visit_halves({shape}, most, visit);
}

PieceBuffer::PieceBuffer() : memory_(uninitialized({elements}, DType::int64, Device())) {}

Tensor PieceBuffer::as(const Piece& piece, DType dtype) const {
  const TensorBody& body = body_of(memory_);
  return TensorAccess::make(body.storage, body.data, dtype, Layout(piece.shape));
}

}  // namespace subgrad::detail
