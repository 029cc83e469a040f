#include <subgrad/check/cases/case_paths.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/base/words.hpp>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>

namespace subgrad::detail {
namespace {

namespace fs = std::filesystem;

/// Whether the folder has a model and data for it, or only ONNX's note on where a large model is to be found.
bool is_onnx_test(const std::vector<fs::path>& entries) {
  const auto has = [&](auto matches) {
    return std::ranges::any_of(entries, [&](const fs::path& path) { return matches(path.filename().string()); });
  };
  std::error_code error;
  if (entries.size() == 1 && entries[0].filename() == "data.json" && fs::is_regular_file(entries[0], error)) {
    std::string start(256, ' ');
    std::ifstream(entries[0]).read(start.data(), std::ssize(start));
    return start.find("\"model_name\"") != std::string::npos && start.find("\"rtol\"") != std::string::npos;
  }
  return has([](const std::string& name) { return name == "model.onnx"; }) &&
         has([](const std::string& name) { return name.starts_with(onnx_data_set); });
}

struct Walk {
  const CaseLimits& limits;
  FunctionRef<void(const CaseFile&)> on_file;
  FunctionRef<void(const std::string&)> on_error;
  const std::function<void(const std::string&)>& on_onnx;

  /// Like a shell's `*.json`, it passes over hidden names. It follows no link to a folder, which could be a loop.
  void read_folder(const fs::path& folder) const {
    std::error_code error;
    std::vector<fs::path> entries;
    for (fs::directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error)) {
      if (!entry->path().filename().string().starts_with('.')) entries.push_back(entry->path());
    }
    if (error) on_error(text(folder.generic_string(), ": cannot read the folder: ", error.message()));
    if (is_onnx_test(entries)) return on_onnx ? on_onnx(folder.generic_string()) : void();
    std::sort(entries.begin(), entries.end());
    for (const fs::path& path : entries) {
      if (fs::is_directory(fs::symlink_status(path, error))) {
        read_folder(path);
      } else if (lower_case(path.extension().string()) == ".json") {
        read_file(path.generic_string());
      }
    }
  }

  void read_file(const std::string& path) const {
    std::optional<CaseFile> file;
    try {
      file = CaseFile::read(path, limits);
    } catch (const IoError& error) {
      return on_error(error.what());
    }
    on_file(*file);
  }
};

}  // namespace

bool holds_parts(std::string_view words, std::string_view filter) {
  while (!filter.empty()) {
    const std::string_view part = filter.substr(0, filter.find('*'));
    const size_t start = words.find(part);
    if (start == std::string_view::npos) return false;
    words.remove_prefix(start + part.size());
    filter.remove_prefix(std::min(part.size() + 1, filter.size()));
  }
  return true;
}

std::string onnx_test_name(const std::string& folder) {
  std::error_code ignored;
  return (fs::absolute(to_path(folder), ignored) / "").lexically_normal().parent_path().filename().string();
}

bool is_selected(const std::vector<std::string>& filters, std::string_view file, std::string_view name) {
  const auto selects = [&](const std::string& filter) {
    return holds_parts(name, filter) || holds_parts(file, filter);
  };
  return filters.empty() || std::any_of(filters.begin(), filters.end(), selects);
}

void for_each_case_file(const std::vector<std::string>& paths, const CaseLimits& limits,
                        FunctionRef<void(const CaseFile&)> on_file, FunctionRef<void(const std::string&)> on_error,
                        const std::function<void(const std::string&)>& on_onnx) {
  const Walk walk{limits, on_file, on_error, on_onnx};
  for (const std::string& path : paths) {
    std::error_code reported_by_the_read;
    fs::is_directory(to_path(path), reported_by_the_read) ? walk.read_folder(to_path(path)) : walk.read_file(path);
  }
}

}  // namespace subgrad::detail
