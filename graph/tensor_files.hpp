#pragma once

#include <subgrad/graph/json.hpp>
#include <subgrad/io/safetensors_header.hpp>

#include <map>
#include <string>

namespace subgrad::detail {

/// A tensor in a file whose header has been checked. It keeps no file open, since a document may refer to thousands.
struct FileTensor {
  std::string path;
  int64_t file_size;
  StoredTensor stored;

  Tensor read() const;
};

/// The tensor files that a JSON document may refer to: those in or below its folder.
class TensorFiles {
 public:
  TensorFiles(std::string document_path, int64_t max_header_bytes);

  /// Follows `{"file": "x.npy"}` or `{"file": "w.safetensors", "key": "w"}`, and reads no elements.
  FileTensor find(JsonValue reference);

 private:
  std::string resolve(JsonValue name) const;
  StoredTensor find_key(const TensorFile& file, const std::string& path, std::string_view key);

  std::string document_path_;
  int64_t max_header_bytes_;
  std::map<std::string, SafetensorsHeader> headers_;  // by path, so that each is parsed once
};

}  // namespace subgrad::detail
