#include <subgrad/core/base/words.hpp>
#include <subgrad/graph/tensor_files.hpp>
#include <subgrad/io/npy_header.hpp>

#include <algorithm>
#include <filesystem>

namespace subgrad::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* reader = "tensor file";

}  // namespace

Tensor FileTensor::read() const {
  const TensorFile file(reader, path);
  if (file.size() != file_size) file.refuse("has changed since its header was read");
  return file.read(stored);
}

TensorFiles::TensorFiles(const std::string& document_path, int64_t max_header_bytes)
    : folder_(fs::path(document_path).parent_path() / "."), max_header_bytes_(max_header_bytes) {}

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
  const fs::path relative = name.string();
  if (relative.empty() || relative.is_absolute() || name.string().find('\0') != std::string::npos) {
    name.fail("expected a path relative to the folder of this file, found ", name.describe());
  }
  std::error_code error;
  const fs::path folder = fs::canonical(folder_, error);
  const fs::path path = error ? folder : fs::canonical(folder / relative, error);
  if (error) name.fail("cannot find the tensor file ", name.describe(), ": ", error.message());
  // Links have been followed by now, so they cannot lead out either.
  if (std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first != folder.end()) {
    name.fail(name.describe(), " lies outside the folder of this file; a tensor file must be in or below it");
  }
  return path;
}

StoredTensor TensorFiles::find_key(const TensorFile& file, const std::string& path, std::string_view key) {
  if (!headers_.contains(path)) headers_.emplace(path, read_safetensors_header(file, max_header_bytes_));
  return headers_.at(path).stored(file, key);
}

}  // namespace subgrad::detail
