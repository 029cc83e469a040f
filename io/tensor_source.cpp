#include <subgrad/core/tensor_access.hpp>
#include <subgrad/io/safetensors_shards.hpp>
#include <subgrad/io/tensor_source.hpp>

namespace subgrad::detail {

TensorSource::TensorSource(Tensor elements)
    : elements_(std::move(elements)), stored_{.dtype = elements_.dtype(), .shape = elements_.shape()} {}

TensorSource::TensorSource(const SafetensorsFile& file, std::string_view name)
    : file_(file.content_, &file.content_->shard_of(name).file), stored_(file.content_->stored(name)) {}

Tensor TensorSource::copy_on(Device device) const {
  if (is_in_file() && device.is_cpu()) return read();
  Tensor own = uninitialized(shape(), dtype(), device);
  is_in_file() ? copy_to(own, PieceBuffer()) : copy_into(own, elements_);
  return own;
}

void TensorSource::copy_to(const Tensor& target, const PieceBuffer& buffer) const {
  read_pieces(buffer, [&](const Piece& piece, const Tensor& elements) { copy_into(piece.of(target), elements); });
}

void TensorSource::read_pieces(const PieceBuffer& buffer, FunctionRef<void(const Piece&, const Tensor&)> visit) const {
  for_each_piece(shape(), PieceBuffer::elements, [&](const Piece& piece) {
    if (!is_in_file()) return visit(piece, piece.of(elements_));
    const Tensor elements = buffer.as(piece, dtype());
    file_->read_into(elements, stored_, piece.first);
    visit(piece, elements);
  });
}

}  // namespace subgrad::detail
