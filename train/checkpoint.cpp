// The format is in docs/optimizers.md.

#include <subgrad/core/base/digits.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/io/safetensors.hpp>
#include <subgrad/train/checkpoint_access.hpp>
#include <subgrad/train/settings.hpp>
#include <subgrad/train/state_reader.hpp>

#include <algorithm>
#include <cstring>
#include <filesystem>

namespace subgrad {

using namespace detail;

namespace {

constexpr int64_t format_version = 1;
constexpr const char* version_key = "subgrad.checkpoint";
constexpr const char* ranks_key = "subgrad.ranks";
constexpr const char* generator_part = "generator";
constexpr std::string_view part_prefix = "subgrad.part.";

std::string kind_key(const std::string& part) { return std::string(part_prefix) + part; }
/// No part has an empty name, so a reader that knows nothing of ranks passes over these tensors.
std::string name_for_rank(int64_t rank, const std::string& name) { return text(".rank", rank, '.', name); }

template <class... Parts>
[[noreturn]] void refuse_file(const std::string& path, const Parts&... parts) {
  fail<IoError>("Checkpoint: '", path, "' ", parts...);
}

void check_version(const std::string& path, const Metadata& metadata) {
  const auto entry = metadata.find(version_key);
  if (entry == metadata.end()) {
    refuse_file(path, "is not a checkpoint, as its metadata lacks '", version_key, "'; use read_safetensors");
  }
  const int64_t version = number_in<int64_t>(entry->second).value_or(0);
  if (version < 1) refuse_file(path, "has '", entry->second, "' for a format version");
  if (version > format_version) {
    refuse_file(path, "has format version ", version, ", which needs a newer subgrad; this one reads up to version ",
                format_version);
  }
}

int64_t ranks_in(const std::string& path, const Metadata& metadata) {
  const auto entry = metadata.find(ranks_key);
  if (entry == metadata.end()) return 1;
  const int64_t ranks = number_in<int64_t>(entry->second).value_or(0);
  if (ranks < 1) refuse_file(path, "has '", entry->second, "' for a number of ranks");
  return ranks;
}

StateReader::Saved saved_under(const SafetensorsFile& file, const std::string& prefix, int64_t rank) {
  StateReader::Saved saved;
  for (const std::string& name : file.names()) {
    if (!name.starts_with(prefix)) continue;
    const std::string own = name_for_rank(rank, name);
    saved.try_emplace(name.substr(prefix.size()), file, file.contains(own) ? own : name);
  }
  return saved;
}

}  // namespace

void CheckpointContent::set_ranks(int64_t count) { metadata[ranks_key] = std::to_string(count); }

void CheckpointContent::add_for_rank(int64_t rank, const std::string& name, Tensor tensor) {
  tensors.add(name_for_rank(rank, name), std::move(tensor));
}

void PendingLoad::commit() const {
  const ErrorName name("Checkpoint");
  writes.commit();
  for (const auto& step : commits) step();
}

Checkpoint::Checkpoint(std::string path) : path_(std::move(path)) {
  const auto state = []() -> NamedTensors {
    const RandomState stream = random_state();
    return {{"seed", tensor(static_cast<int64_t>(stream.seed))},
            {"position", tensor(static_cast<int64_t>(stream.position))}};
  };
  const auto prepare = [](StateReader& reader) {
    const RandomState stream{static_cast<uint64_t>(reader.integer("seed").value_or(0)),
                             static_cast<uint64_t>(reader.integer("position").value_or(0))};
    return [stream] { set_random_state(stream); };
  };
  add_part({generator_part, "generator", state, prepare});
}

Checkpoint& Checkpoint::add_part(Part part) {
  const SettingsOf check("Checkpoint");
  if (part.name.empty() || part.name.find('.') != std::string::npos) {
    check.refuse("a part cannot be named '", part.name, "'; a name is not empty, and has no dot");
  }
  if (std::ranges::count(parts_, part.name, &Part::name) > 0) check.refuse("it has a part '", part.name, "' already");
  parts_.push_back(std::move(part));
  return *this;
}

Checkpoint& Checkpoint::add_tensors(const std::string& name, const std::function<NamedTensors()>& state) {
  const auto prepare = [state](StateReader& reader) {
    for (const auto& [key, target] : state()) reader.overwrite(key, target);
    return [] {};
  };
  return add_part({name, "tensors", state, prepare});
}

Checkpoint& Checkpoint::add(const std::string& name, const NamedTensors& tensors) {
  return add_tensors(name, [tensors] { return tensors; });
}

Checkpoint& Checkpoint::add(const std::string& name, Optimizer& optimizer) {
  const auto prepare = [&optimizer](StateReader& reader) { return optimizer.prepare_load(reader); };
  return add_part({name, optimizer.name(), [&optimizer] { return optimizer.state(); }, prepare, true});
}

Checkpoint& Checkpoint::add(const std::string& name, DataLoader& loader) {
  const auto prepare = [&loader](StateReader& reader) { return loader.prepare_load(reader); };
  return add_part({name, "loader", [&loader] { return loader.state(); }, prepare});
}

Checkpoint& Checkpoint::add(const std::string& name, LossScaler& scaler) {
  add_tensors(name, [&scaler] { return scaler.state(); });
  parts_.back().may_be_missing = true;
  return *this;
}

Checkpoint& Checkpoint::add_number(const std::string& name, void* number, DType dtype) {
  const auto state = [=] { return NamedTensors{{"value", tensor_from(number, 1, dtype, {})}}; };
  const auto prepare = [=](StateReader& reader) {
    return
        [=, value = reader.tensor("value", {}, dtype)] { std::memcpy(number, array_of(value).data, item_size(dtype)); };
  };
  return add_part({name, "number", state, prepare});
}

CheckpointContent CheckpointAccess::content(const Checkpoint& checkpoint) {
  CheckpointContent content;
  content.metadata[version_key] = std::to_string(format_version);
  for (const Checkpoint::Part& part : checkpoint.parts_) {
    content.metadata[kind_key(part.name)] = part.kind;
    for (const auto& [key, tensor] : part.state()) {
      const std::string name = part.name + '.' + key;
      content.tensors.add(name, tensor);
      if (part.is_optimizer) content.of_optimizers.insert(name);
    }
  }
  return content;
}

void Checkpoint::save() const {
  const CheckpointContent content = CheckpointAccess::content(*this);
  write_safetensors(path_, content.tensors, content.metadata);
}

void Checkpoint::load() const { prepare_load(parts_, true).commit(); }

std::optional<PendingLoad> CheckpointAccess::prepare_resume(const Checkpoint& checkpoint, const Shard& shard) {
  // Any other failure to look, such as a folder that cannot be read, must not restart the run: the load reports it.
  std::error_code error;
  if (std::filesystem::status(to_path(checkpoint.path_), error).type() == std::filesystem::file_type::not_found)
    return {};
  return checkpoint.prepare_load(checkpoint.parts_, true, shard);
}

bool Checkpoint::resume() const {
  const std::optional<PendingLoad> pending = CheckpointAccess::prepare_resume(*this, {});
  if (pending) pending->commit();
  return pending.has_value();
}

void Checkpoint::load_only(std::string_view name) const {
  const auto part = std::ranges::find(parts_, name, &Part::name);
  if (part == parts_.end()) SettingsOf("Checkpoint").refuse("no part named '", name, "' was added");
  prepare_load({*part}, false).commit();
}

PendingLoad Checkpoint::prepare_load(const std::vector<Part>& parts, bool whole, const Shard& shard) const {
  const SafetensorsFile file(path_);
  const Metadata& metadata = file.metadata();
  check_version(path_, metadata);

  Faults faults;
  PendingLoad pending;
  pending.ranks = ranks_in(path_, metadata);
  for (const Part& part : parts) {
    const auto kind = metadata.find(kind_key(part.name));
    if (kind == metadata.end()) {
      if (!part.may_be_missing) faults.push_back(text("the part '", part.name, "' is missing"));
    } else if (kind->second != part.kind) {
      faults.push_back(text("the part '", part.name, "' was saved as ", kind->second, ", but is ", part.kind, " here"));
    } else {
      const int64_t rank = pending.ranks == shard.count || part.name == generator_part ? shard.rank : 0;
      StateReader reader(saved_under(file, part.name + '.', rank), part.name + '.', faults, pending.writes);
      pending.commits.push_back(part.prepare(reader));
      reader.finish();
    }
  }
  for (const auto& entry : metadata) {
    if (!whole || !entry.first.starts_with(part_prefix)) continue;
    const std::string name = entry.first.substr(part_prefix.size());
    if (std::ranges::count(parts, name, &Part::name) == 0)
      faults.push_back(text("the part '", name, "' was saved, but not added here"));
  }
  if (!faults.empty()) refuse_file(path_, "does not fit this run:", listed(faults));
  pending.writes.prepare();
  return pending;
}

}  // namespace subgrad
