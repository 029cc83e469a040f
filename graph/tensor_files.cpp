#include <subgrad/core/base/words.hpp>
#include <subgrad/graph/tensor_files.hpp>
#include <subgrad/io/npy_header.hpp>
#include <subgrad/io/paths.hpp>

namespace subgrad::detail {
namespace {

constexpr const char* reader = "tensor file";

}  // namespace

Tensor FileTensor::read() const {
  const TensorFile file(reader, path);
  if (file.size() != file_size) file.refuse("has changed since its header was read");
  return file.read(stored);
}

TensorFiles::TensorFiles(std::string document_path, int64_t max_header_bytes)
    : document_path_(std::move(document_path)), max_header_bytes_(max_header_bytes) {}

FileTensor TensorFiles::find(JsonValue reference) {
  reference.allow_keys({"file", "key"});
  const std::string path = resolve(reference.at("file"));
  const bool keyed = reference.find("key") || lower_case(reference.at("file").string()).ends_with(".safetensors");
  const std::string key = keyed ? reference.at("key").string() : "";
  try {
    const TensorFile file(reader, path);
    return {path, file.size(), keyed ? find_key(file, path, key) : read_npy_header(file)};
  } catch (const IoError& error) {
    reference.fail(error.what());
  }
}

std::string TensorFiles::resolve(JsonValue name) const {
  const std::string& relative = name.string();
  try {
    return path_beside(document_path_, relative);
  } catch (const IoError& error) {
    name.fail(error.what());
  }
}

StoredTensor TensorFiles::find_key(const TensorFile& file, const std::string& path, std::string_view key) {
  if (!headers_.contains(path)) headers_.emplace(path, read_safetensors_header(file, max_header_bytes_));
  return headers_.at(path).stored(file, key);
}

}  // namespace subgrad::detail
