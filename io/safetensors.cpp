#include <subgrad/core/tensor_access.hpp>
#include <subgrad/io/model_folder.hpp>
#include <subgrad/io/safetensors.hpp>
#include <subgrad/io/safetensors_json.hpp>
#include <subgrad/io/safetensors_shards.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

SafetensorsFile::SafetensorsFile(const std::string& path, const SafetensorsOptions& options)
    : content_(std::make_shared<Content>(TensorFile("read_safetensors", weights_at(path)), options)) {}

SafetensorsFile SafetensorsFile::in_memory(std::span<const std::byte> bytes, const SafetensorsOptions& options) {
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  SafetensorsFile file;
  file.content_ = std::make_shared<Content>(TensorFile("read_safetensors", "the bytes in memory", content), options);
  return file;
}

const Metadata& SafetensorsFile::metadata() const { return content_->metadata; }
const std::vector<std::string>& SafetensorsFile::names() const { return content_->names; }
bool SafetensorsFile::contains(std::string_view name) const { return content_->places.contains(name); }
DType SafetensorsFile::dtype(std::string_view name) const { return content_->stored(name).dtype; }

const Shape& SafetensorsFile::shape(std::string_view name) const {
  return content_->shard_of(name).header.entries.find(name)->second.shape;
}

Tensor SafetensorsFile::read(std::string_view name) const {
  const TensorFile& file = content_->shard_of(name).file;
  const StoredTensor stored = content_->stored(name);
  file.require_within(stored.bytes(), content_->max_bytes);
  return file.read(stored);
}

NamedTensors SafetensorsFile::read_all() const {
  int64_t bytes = 0;
  for (const std::string& name : names()) bytes += content_->stored(name).bytes();
  if (bytes > 0) content_->shards.front().file.require_within(bytes, content_->max_bytes);
  NamedTensors tensors;
  for (const std::string& name : names()) tensors.add(name, read(name));
  return tensors;
}

NamedTensors read_safetensors(const std::string& path, const SafetensorsOptions& options) {
  return SafetensorsFile(path, options).read_all();
}

namespace {

using Entries = std::vector<const NamedTensors::Entry*>;

/// Wide elements come first, so that each tensor is aligned for readers that map the file into memory.
Entries in_data_order(const NamedTensors& tensors) {
  Entries entries;
  for (const NamedTensors::Entry& entry : tensors) entries.push_back(&entry);
  std::ranges::stable_sort(entries, std::greater(), [](const auto* entry) { return item_size(entry->second.dtype()); });
  return entries;
}

/// The header's length, and the header padded so that the data starts at a multiple of eight bytes.
std::string header_bytes(const NamedTensors& tensors, const Entries& data, const Metadata& metadata) {
  SafetensorsHeader header{.metadata = metadata, .names = tensors.names(), .entries = {}};
  int64_t end = 0;
  for (const auto* entry : data) {
    const auto& [name, x] = *entry;
    const int64_t begin = end;
    if (__builtin_add_overflow(begin, x.numel() * item_size(x.dtype()), &end)) {
      fail<ValueError>("the tensors take more than 2^63 bytes");
    }
    header.entries[name] = {std::string(safetensors_dtype(x.dtype())), x.shape(), {begin, end}};
  }
  std::string json = safetensors_json(header);
  json.append(-json.size() % 8, ' ');
  constexpr int64_t limit = SafetensorsOptions().max_header_bytes;
  if (std::ssize(json) > limit) {
    fail<ValueError>("the header takes ", json.size(), " bytes, and readers refuse more than ", limit);
  }
  return to_little_endian(json.size(), 8) + json;
}

}  // namespace

std::string detail::safetensors_bytes(const NamedTensors& tensors) {
  const Entries data = in_data_order(tensors);
  std::string bytes = header_bytes(tensors, data, {});
  for (const auto* entry : data) bytes += DenseBytes(entry->second).view();
  return bytes;
}

NamedTensors detail::parse_safetensors(const std::string& label, std::string_view bytes) {
  const TensorFile file("safetensors", label, bytes);
  const SafetensorsHeader header = read_safetensors_header(file, SafetensorsOptions().max_header_bytes);
  NamedTensors tensors;
  for (const std::string& name : header.names) tensors.add(name, file.read(header.stored(file, name)));
  return tensors;
}

void write_safetensors(const std::string& path, const NamedTensors& tensors, const Metadata& metadata) {
  const Entries data = in_data_order(tensors);
  std::string header;
  try {
    header = header_bytes(tensors, data, metadata);
  } catch (const ValueError& error) {
    fail<IoError>("write_safetensors: '", path, "' cannot be written: ", error.what());
  }
  AtomicFile file("write_safetensors", path);
  file.write(header);
  for (const auto* entry : data) write_elements(file, entry->second);
  file.commit();
}

}  // namespace subgrad
