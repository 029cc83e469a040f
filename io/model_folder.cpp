// The cache has a folder models--OWNER--NAME for each model. In it, refs/main names one of the folders in snapshots/,
// whose files are links into blobs/.

#include <subgrad/io/model_folder.hpp>
#include <subgrad/io/tensor_file.hpp>

#include <algorithm>
#include <cstdlib>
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
    if (!entry.path().filename().string().starts_with('.')) names.push_back(entry.path().filename());
  }
  if (error) fail<IoError>("'", folder.string(), "' cannot be listed: ", error.message());
  std::ranges::sort(names);
  return names;
}

fs::path cache_folder() {
  constexpr std::pair<const char*, const char*> places[] = {{"HF_HUB_CACHE", "."},
                                                            {"HF_HOME", "hub"},
                                                            {"XDG_CACHE_HOME", "huggingface/hub"},
                                                            {"HOME", ".cache/huggingface/hub"}};
  for (const auto& [variable, below] : places) {
    const char* const value = std::getenv(variable);
    if (value != nullptr && *value != 0) return fs::path(value) / below;
  }
  return {};
}

fs::path snapshot_of(const fs::path& folder) {
  const fs::path snapshots = folder / "snapshots";
  if (!is_folder(snapshots)) return folder;
  std::string main;
  std::ifstream(folder / "refs/main") >> main;
  const std::vector<std::string> names = names_in(snapshots);
  if (std::ranges::count(names, main) > 0) return snapshots / main;
  if (names.size() == 1) return snapshots / names[0];
  fail<IoError>("'", snapshots.string(), "' has ", names.size(),
                " revisions, and refs/main names none; give the folder of one");
}

}  // namespace

std::string model_folder(const std::string& name) {
  if (is_folder(name)) return snapshot_of(name);
  std::string entry = "models--" + name;
  if (const size_t slash = entry.find('/'); slash != std::string::npos) entry.replace(slash, 1, "--");
  const fs::path cached = (cache_folder() / entry).lexically_normal();
  if (entry.find('/') == std::string::npos && is_folder(cached)) return snapshot_of(cached);
  fail<IoError>("'", name, "' is neither a folder, nor a model in the cache '",
                cache_folder().lexically_normal().string(), "'");
}

std::string detail::weights_at(const std::string& path) {
  if (!is_folder(path)) return path;
  const fs::path folder = snapshot_of(path);
  const std::vector<std::string> names = names_in(folder);
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json"}) {
    if (std::ranges::count(names, usual) > 0) return folder / usual;
  }
  // The reader tells how to convert the pickles among these.
  for (const std::string_view ending :
       {".safetensors.index.json", ".safetensors", "model.bin", ".pt", ".pth", ".bin"}) {
    std::vector<std::string> found = names;
    std::erase_if(found, [&](const std::string& name) { return !name.ends_with(ending); });
    if (found.size() > 1 && ending.starts_with(".safetensors"))
      fail<IoError>("'", path, "' has both ", in_quotes(found[0]), " and ", in_quotes(found[1]),
                    ", and no index; name one file");
    if (!found.empty()) return folder / found[0];
  }
  fail<IoError>("'", path, "' is a folder without a safetensors file");
}

}  // namespace subgrad
