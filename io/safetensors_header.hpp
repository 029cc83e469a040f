#pragma once

#include <subgrad/io/safetensors.hpp>
#include <subgrad/io/tensor_file.hpp>

namespace subgrad::detail {

/// What a header says of one tensor.
struct SafetensorsEntry {
  std::string dtype;
  Shape shape;
  Ints offsets;  // where its bytes begin and end, counted from the end of the header
};

struct SafetensorsHeader {
  Metadata metadata;
  std::vector<std::string> names;
  std::map<std::string, SafetensorsEntry, std::less<>> entries;
  int64_t data_start = 0;

  /// `file` refuses a name that is not there, and a dtype that subgrad lacks.
  StoredTensor stored(const TensorFile& file, std::string_view name) const;
};

/// The words for a file of those `names` that is asked for another.
std::string lacking(std::string_view name, const std::vector<std::string>& names);

/// Reads the header, and checks that its tensors cover the rest of the file exactly.
SafetensorsHeader read_safetensors_header(const TensorFile& file, int64_t max_header_bytes);

/// A whole file in memory, both ways. `label` stands for the path in errors.
std::string safetensors_bytes(const NamedTensors& tensors);
NamedTensors parse_safetensors(const std::string& label, std::string_view bytes);

/// The format's name for a dtype.
std::string_view safetensors_dtype(DType dtype);

}  // namespace subgrad::detail
