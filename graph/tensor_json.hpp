#pragma once

#include <subgrad/core/tensor.hpp>
#include <subgrad/graph/json.hpp>

#include <memory>
#include <optional>
#include <string>

namespace subgrad::detail {

struct FileTensor;
class TensorFiles;

/// A dtype by its name.
DType read_dtype(JsonValue json);

/// A tensor as a file states it, checked but not yet allocated. It is valid while its document lives.
class TensorLiteral {
 public:
  /// `implied` is the dtype if the file gives none; leave it out if that is known only once steps have run.
  /// A malformed tensor, or one above the `Budget`, is an `IoError`. So is `{"file": ...}` without `files`.
  TensorLiteral(JsonValue json, std::optional<DType> implied, TensorFiles* files = nullptr);

  const Shape& shape() const { return shape_; }
  std::optional<DType> dtype() const { return dtype_; }
  /// Whether one number stands for all its elements.
  bool is_fill() const { return !file_ && nesting_.empty(); }
  /// The file that holds its elements, or empty.
  std::string file_path() const;

  /// Allocates it, as `implied` if it has no dtype yet. A value that this cannot hold is an `IoError`.
  Tensor build(DType implied = DType::float32) const;

 private:
  void refer(TensorFiles* files);

  JsonValue data_;
  Shape shape_;
  Shape nesting_;  // the lengths of the lists in `data_`: the shape, the element count, or nothing for a fill
  std::optional<DType> dtype_;
  std::shared_ptr<const FileTensor> file_;  // where the elements are, if not in `data_`
};

/// The full form, from which `TensorLiteral` builds the same bits, but for the sign and payload of a NaN.
std::string tensor_to_json(const Tensor& x);

/// The shortest text that reads back as `value` in `dtype`: `true`, `7`, `0.1`, `-0.0`, `nan`, `-inf`.
std::string element_text(Scalar value, DType dtype);

}  // namespace subgrad::detail
