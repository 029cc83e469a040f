// The format is in docs/optimizers.md.

#include <subgrad/core/base/digits.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/io/safetensors.hpp>
#include <subgrad/train/checkpoint.hpp>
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
constexpr std::string_view part_prefix = "subgrad.part.";

std::string kind_key(const std::string& part) { return std::string(part_prefix) + part; }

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

NamedTensors read_under(const SafetensorsFile& file, const std::string& prefix) {
  NamedTensors tensors;
  for (const std::string& name : file.names()) {
    if (name.starts_with(prefix)) tensors.add(name.substr(prefix.size()), file.read(name));
  }
  return tensors;
}

}  // namespace

/// What a load will do once everything is known to fit.
struct Checkpoint::Loading {
  NamedTensors targets;
  NamedTensors values;
  std::vector<std::function<void()>> commits;
};

Checkpoint::Checkpoint(std::string path) : path_(std::move(path)) {
  const auto state = []() -> NamedTensors {
    const RandomState stream = random_state();
    return {{"seed", tensor(static_cast<int64_t>(stream.seed))},
            {"position", tensor(static_cast<int64_t>(stream.position))}};
  };
  const auto prepare = [](StateReader& reader, Loading& loading) {
    const RandomState stream{static_cast<uint64_t>(reader.integer("seed").value_or(0)),
                             static_cast<uint64_t>(reader.integer("position").value_or(0))};
    loading.commits.emplace_back([stream] { set_random_state(stream); });
  };
  add_part({"generator", "generator", state, prepare});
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
  const auto prepare = [state, prefix = name + '.'](StateReader& reader, Loading& loading) {
    for (const auto& [key, target] : state()) {
      const Tensor value = reader.tensor(key, target.shape(), std::nullopt);
      if (!value.defined()) continue;
      loading.targets.add(prefix + key, target);
      loading.values.add(prefix + key, value);
    }
  };
  return add_part({name, "tensors", state, prepare});
}

Checkpoint& Checkpoint::add(const std::string& name, const NamedTensors& tensors) {
  return add_tensors(name, [tensors] { return tensors; });
}

Checkpoint& Checkpoint::add(const std::string& name, Optimizer& optimizer) {
  const auto prepare = [&optimizer](StateReader& reader, Loading& loading) {
    loading.commits.push_back(optimizer.prepare_load(reader));
  };
  return add_part({name, optimizer.name(), [&optimizer] { return optimizer.state(); }, prepare});
}

Checkpoint& Checkpoint::add(const std::string& name, DataLoader& loader) {
  const auto prepare = [&loader](StateReader& reader, Loading& loading) {
    loading.commits.push_back(loader.prepare_load(reader));
  };
  return add_part({name, "loader", [&loader] { return loader.state(); }, prepare});
}

Checkpoint& Checkpoint::add_number(const std::string& name, void* number, DType dtype) {
  const auto state = [=] { return NamedTensors{{"value", tensor_from(number, 1, dtype, {})}}; };
  const auto prepare = [=](StateReader& reader, Loading& loading) {
    loading.commits.emplace_back([=, value = reader.tensor("value", {}, dtype)] {
      std::memcpy(number, array_of(value).data, item_size(dtype));
    });
  };
  return add_part({name, "number", state, prepare});
}

void Checkpoint::save() const {
  NamedTensors tensors;
  Metadata metadata{{version_key, std::to_string(format_version)}};
  for (const Part& part : parts_) {
    metadata[kind_key(part.name)] = part.kind;
    tensors.add_all(part.state(), part.name + '.');
  }
  write_safetensors(path_, tensors, metadata);
}

void Checkpoint::load() const { load_parts(parts_, true); }

bool Checkpoint::resume() const {
  // Any other failure to look, such as a folder that cannot be read, must not restart the run: `load` reports it.
  std::error_code error;
  if (std::filesystem::status(path_, error).type() == std::filesystem::file_type::not_found) return false;
  load();
  return true;
}

void Checkpoint::load_only(std::string_view name) const {
  const auto part = std::ranges::find(parts_, name, &Part::name);
  if (part == parts_.end()) SettingsOf("Checkpoint").refuse("no part named '", name, "' was added");
  load_parts({*part}, false);
}

void Checkpoint::load_parts(const std::vector<Part>& parts, bool whole) const {
  const SafetensorsFile file(path_);
  const Metadata& metadata = file.metadata();
  check_version(path_, metadata);

  Faults faults;
  Loading loading;
  for (const Part& part : parts) {
    const auto kind = metadata.find(kind_key(part.name));
    if (kind == metadata.end()) {
      faults.push_back(text("the part '", part.name, "' is missing"));
    } else if (kind->second != part.kind) {
      faults.push_back(text("the part '", part.name, "' was saved as ", kind->second, ", but is ", part.kind, " here"));
    } else {
      StateReader reader(read_under(file, part.name + '.'), part.name + '.', faults);
      part.prepare(reader, loading);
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

  // This is the last thing that can fail, and if it does, it has written nothing.
  assign_by_name(loading.targets, loading.values);
  for (const auto& commit : loading.commits) commit();
}

}  // namespace subgrad
