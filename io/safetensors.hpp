#pragma once

// Hugging Face's safetensors format; see docs/files.md. Every failure is an `IoError` that names the file.

#include <subgrad/io/named_tensors.hpp>

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace subgrad {
namespace detail {

class TensorSource;

}  // namespace detail

/// The free text that a file holds beside its tensors.
using Metadata = std::map<std::string, std::string>;

struct SafetensorsOptions {
  /// A longer header is refused unread. The default is the limit of the format's own library.
  int64_t max_header_bytes = 100'000'000;
  /// A call whose tensors would take more memory than this is refused unread.
  int64_t max_bytes = int64_t{64} << 30;
};

/// An open file whose header has been checked in full. Only the tensors that are asked for are read, so the others may
/// have dtypes that subgrad lacks. Several threads may read at once.
class SafetensorsFile {
 public:
  /// `path` may also be the `.index.json` of a sharded model, or a folder with either, as `model_folder` takes one.
  explicit SafetensorsFile(const std::string& path, const SafetensorsOptions& options = {});
  /// A whole file in memory, which must outlive this and its copies.
  static SafetensorsFile in_memory(std::span<const std::byte> bytes, const SafetensorsOptions& options = {});

  const Metadata& metadata() const;
  /// In the order of the header, which is the order that `write_safetensors` was given.
  const std::vector<std::string>& names() const;
  bool contains(std::string_view name) const;
  DType dtype(std::string_view name) const;
  const Shape& shape(std::string_view name) const;

  Tensor read(std::string_view name) const;
  NamedTensors read_all() const;
  /// What `load_safetensors` does.
  LoadReport load_into(const NamedTensors& targets, const LoadOptions& options = {}) const;

 private:
  friend class detail::TensorSource;
  struct Content;

  SafetensorsFile() = default;

  std::shared_ptr<const Content> content_;
};

/// All the tensors of a file.
NamedTensors read_safetensors(const std::string& path, const SafetensorsOptions& options = {});

/// `assign_by_name` with the tensors of a file, which go straight into the targets, so that it needs only a few
/// megabytes of memory. Names and shapes that do not fit are a `ValueError`, as there.
LoadReport load_safetensors(const NamedTensors& targets, const std::string& path, const LoadOptions& options = {});

/// Writes under a temporary name, syncs and renames: if it fails or is killed, a file already at `path` stays whole.
/// Names and metadata must be UTF-8.
void write_safetensors(const std::string& path, const NamedTensors& tensors, const Metadata& metadata = {});

}  // namespace subgrad
