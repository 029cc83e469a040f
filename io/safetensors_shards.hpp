#pragma once

#include <subgrad/io/safetensors_header.hpp>

#include <deque>

/// One safetensors file, or the several that an index names.
struct subgrad::SafetensorsFile::Content {
  struct Shard {
    detail::TensorFile file;
    detail::SafetensorsHeader header;
  };

  Content(detail::TensorFile file, const SafetensorsOptions& options);

  /// Refuses a name that is not there.
  const Shard& shard_of(std::string_view name) const;
  detail::StoredTensor stored(std::string_view name) const;

  std::deque<Shard> shards;
  std::map<std::string, const Shard*, std::less<>> places;
  std::vector<std::string> names;
  Metadata metadata;
  std::string label;
  int64_t max_bytes;

 private:
  const Shard& add_shard(detail::TensorFile file, int64_t max_header_bytes);
  void follow_index(const detail::TensorFile& index, int64_t max_header_bytes);
};
