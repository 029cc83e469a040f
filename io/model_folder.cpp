// The cache has a folder models--OWNER--NAME for each model. In it, refs/main names one of the folders in snapshots/,
// whose files are links into blobs/.

#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/base/system/process.hpp>
#include <subgrad/io/model_folder.hpp>
#include <subgrad/io/tensor_file.hpp>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace subgrad {

using namespace detail;
namespace fs = std::filesystem;

namespace {

bool is_folder(const fs::path& path) {
  std::error_code absent;
  return fs::is_directory(path, absent);
}

/// Sorted, and without hidden ones.
std::vector<std::string> names_in(const fs::path& folder) {
  std::error_code error;
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (!entry.path().filename().string().starts_with('.')) names.push_back(entry.path().filename().string());
  }
  if (error) fail<IoError>("'", folder.string(), "' cannot be listed: ", error.message());
  std::ranges::sort(names);
  return names;
}

fs::path hub_folder() {
  for (const auto& [variable, below] : {std::pair{"HF_HUB_CACHE", "."}, {"HF_HOME", "hub"}}) {
    const std::string value = environment_variable(variable).value_or("");
    if (!value.empty()) return to_path(value) / below;
  }
  return cache_folder().empty() ? fs::path() : to_path(cache_folder()) / "huggingface/hub";
}

fs::path snapshot_of(const fs::path& folder) {
  const fs::path snapshots = folder / "snapshots";
  if (!is_folder(snapshots)) return folder;
  std::string main;
  std::ifstream(folder / "refs/main") >> main;
  const std::vector<std::string> names = names_in(snapshots);
  if (std::ranges::count(names, main) > 0) return snapshots / to_path(main);
  if (names.size() == 1) return snapshots / to_path(names[0]);
  fail<IoError>("'", snapshots.string(), "' has ", names.size(),
                " revisions, and refs/main names none; give the folder of one");
}

}  // namespace

std::string model_folder(const std::string& name) {
  if (is_folder(to_path(name))) return snapshot_of(to_path(name)).string();
  std::string entry = "models--" + name;
  if (const size_t slash = entry.find('/'); slash != std::string::npos) entry.replace(slash, 1, "--");
  const fs::path cached = (hub_folder() / to_path(entry)).lexically_normal();
  if (entry.find_first_of("/\\") == std::string::npos && is_folder(cached)) return snapshot_of(cached).string();
  fail<IoError>("'", name, "' is neither a folder, nor a model in the cache '",
                hub_folder().lexically_normal().string(), "'");
}

std::string detail::weights_at(const std::string& path) {
  if (!is_folder(to_path(path))) return path;
  const fs::path folder = snapshot_of(to_path(path));
  const std::vector<std::string> names = names_in(folder);
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json"}) {
    if (std::ranges::count(names, usual) > 0) return (folder / usual).string();
  }
  // The reader tells how to convert the pickles among these.
  for (const std::string_view ending :
       {".safetensors.index.json", ".safetensors", "model.bin", ".pt", ".pth", ".bin"}) {
    std::vector<std::string> found = names;
    std::erase_if(found, [&](const std::string& name) { return !name.ends_with(ending); });
    if (found.size() > 1 && ending.starts_with(".safetensors"))
      fail<IoError>("'", path, "' has both ", in_quotes(found[0]), " and ", in_quotes(found[1]),
                    ", and no index; name one file");
    if (!found.empty()) return (folder / to_path(found[0])).string();
  }
  fail<IoError>("'", path, "' is a folder without a safetensors file");
}

}  // namespace subgrad
