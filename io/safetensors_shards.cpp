// An index is a JSON object whose "weight_map" gives the file of each tensor.

#include <subgrad/core/base/budget.hpp>
#include <subgrad/io/paths.hpp>
#include <subgrad/io/safetensors_shards.hpp>

#include <nlohmann/json.hpp>

namespace subgrad {

using namespace detail;

namespace {

constexpr int deepest_index = 64;

std::map<std::string, std::string> weight_map_in(const TensorFile& index, int64_t max_bytes) {
  if (index.size() > max_bytes)
    index.refuse("has ", index.size(), " bytes, over ", Limit{max_bytes, "bytes", "max_header_bytes"});
  const std::string source = index.bytes(0, index.size());
  if (source.starts_with("\xff\xfe") || source.starts_with("\xfe\xff")) index.refuse("is in UTF-16; save it as UTF-8");
  // Only the map is kept, and only if it is flat: a tree of anything else may take 75 times the memory of its text.
  using Event = nlohmann::json::parse_event_t;
  bool is_in_map = false;
  const auto keeps = [&](int depth, Event event, const nlohmann::json& value) {
    const bool opens = event == Event::object_start || event == Event::array_start;
    if (opens && depth >= deepest_index) index.refuse("is nested deeper than the limit of ", deepest_index, " levels");
    if (depth == 1 && event == Event::key) is_in_map = value == "weight_map";
    if (is_in_map && opens && (depth > 1 || event == Event::array_start))
      index.refuse("has a \"weight_map\" that does not lead from names to files");
    return depth == 0 ? event != Event::array_start : is_in_map;
  };
  try {
    return nlohmann::json::parse(source, keeps).at("weight_map").get<std::map<std::string, std::string>>();
  } catch (const nlohmann::json::exception& error) {
    index.refuse("is no index of safetensors files, with a \"weight_map\" from names to files: ",
                 in_quotes(error.what()));
  }
}

}  // namespace

SafetensorsFile::Content::Content(TensorFile file, const SafetensorsOptions& options)
    : label(file.path()), max_bytes(options.max_bytes) {
  if (label.ends_with(".index.json")) {
    follow_index(file, options.max_header_bytes);
    return;
  }
  const Shard& only = add_shard(std::move(file), options.max_header_bytes);
  names = only.header.names;
  for (const std::string& name : names) places[name] = &only;
}

auto SafetensorsFile::Content::add_shard(TensorFile file, int64_t max_header_bytes) -> const Shard& {
  SafetensorsHeader header = read_safetensors_header(file, max_header_bytes);
  metadata.merge(header.metadata);
  return shards.emplace_back(Shard{std::move(file), std::move(header)});
}

void SafetensorsFile::Content::follow_index(const TensorFile& index, int64_t max_header_bytes) {
  const std::map<std::string, std::string> files_by_name = weight_map_in(index, max_header_bytes);
  std::map<std::string, const Shard*> by_file;
  for (const auto& [name, file] : files_by_name) by_file[file] = nullptr;
  for (auto& [file, shard] : by_file) {
    std::string path;
    try {
      path = path_beside(label, file);
    } catch (const IoError& error) {
      index.refuse("cannot be followed: ", error.what());
    }
    shard = &add_shard({"read_safetensors", path}, max_header_bytes);
    for (const std::string& name : shard->header.names) {
      const auto listed = files_by_name.find(name);
      if (listed == files_by_name.end() || listed->second != file) continue;
      names.push_back(name);
      places[name] = shard;
    }
  }
  for (const auto& [name, file] : files_by_name) {
    if (!places.contains(name))
      index.refuse("puts the tensor ", in_quotes(name), " in ", in_quotes(file), ", which lacks it");
  }
}

auto SafetensorsFile::Content::shard_of(std::string_view name) const -> const Shard& {
  const auto found = places.find(name);
  if (found != places.end()) return *found->second;
  fail<IoError>("read_safetensors: '", label, "' ", lacking(name, names));
}

StoredTensor SafetensorsFile::Content::stored(std::string_view name) const {
  const Shard& shard = shard_of(name);
  return shard.header.stored(shard.file, name);
}

}  // namespace subgrad
