#pragma once

#include <subgrad/io/pieces.hpp>
#include <subgrad/io/safetensors.hpp>
#include <subgrad/io/tensor_file.hpp>

#include <memory>

namespace subgrad::detail {

/// A value to load: a tensor, or one that is still in its file.
class TensorSource {
 public:
  explicit TensorSource(Tensor elements);
  TensorSource(const SafetensorsFile& file, std::string_view name);

  const Shape& shape() const { return stored_.shape; }
  DType dtype() const { return stored_.dtype; }
  int64_t bytes() const { return stored_.bytes(); }
  bool is_in_file() const { return file_ != nullptr; }

  /// The tensor itself, or a new one with the file's elements.
  Tensor read() const { return is_in_file() ? file_->read(stored_) : elements_; }
  /// A contiguous tensor that nothing else holds.
  Tensor copy_on(Device device) const;
  /// Overwrites `target`, which has the same shape, and does not count the write.
  void copy_to(const Tensor& target, const PieceBuffer& buffer) const;
  /// Visits each piece with its elements. Those of a file lie in `buffer`, until the next piece replaces them.
  void read_pieces(const PieceBuffer& buffer, FunctionRef<void(const Piece&, const Tensor&)> visit) const;

 private:
  Tensor elements_;
  std::shared_ptr<const TensorFile> file_;
  StoredTensor stored_;
};

}  // namespace subgrad::detail
