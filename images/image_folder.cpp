#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/images/codecs.hpp>
#include <subgrad/images/image_folder.hpp>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

namespace subgrad {

using namespace detail;
namespace fs = std::filesystem;

namespace {

/// Sorted, and without what systems and archivers leave behind, such as the "._cat.jpg" beside "cat.jpg".
std::vector<fs::directory_entry> visible_in(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with('.') && name != "__MACOSX" && name != "@eaDir") entries.push_back(entry);
  }
  std::ranges::sort(
      entries, {}, [](const fs::directory_entry& entry) -> const auto& { return entry.path().native(); });
  return entries;
}

/// Links are followed, but no folder is entered twice.
void add_files(const fs::path& folder, std::set<fs::path>& entered, std::vector<std::string>& files) {
  if (!entered.insert(fs::canonical(folder)).second) return;
  for (const fs::directory_entry& entry : visible_in(folder)) {
    if (std::error_code broken_link; entry.is_directory(broken_link)) {
      add_files(entry, entered, files);
    } else {
      files.push_back(entry.path().string());
    }
  }
}

}  // namespace

ImageFolder::ImageFolder(const std::string& root, ImageFolderOptions options) try : options_(std::move(options)) {
  const bool finds_classes = options_.classes.empty();
  std::map<std::string, int64_t> labels;
  for (const std::string& name : options_.classes) {
    if (!labels.emplace(name, labels.size()).second)
      fail<ValueError>("ImageFolder: the class '", name, "' is given twice");
  }
  for (const fs::directory_entry& entry : visible_in(to_path(root))) {
    if (std::error_code broken_link; !entry.is_directory(broken_link)) {
      skipped_.push_back(entry.path().string());
      continue;
    }
    std::set<fs::path> entered{fs::canonical(to_path(root))};
    std::vector<std::string> files;
    add_files(entry, entered, files);
    const std::string name = entry.path().filename().string();
    for (std::string& path : files) {
      if (format_by_name(path).empty()) {
        skipped_.push_back(std::move(path));
        continue;
      }
      if (finds_classes && labels.emplace(name, labels.size()).second) options_.classes.push_back(name);
      if (!labels.contains(name))
        fail<IoError>("ImageFolder: '", entry.path().string(), "' holds images, but is none of the classes");
      entries_.push_back({std::move(path), labels[name]});
    }
  }
  if (entries_.empty())
    fail<IoError>("ImageFolder: '", root, "' has no subfolder with JPEG or PNG files; it needs one for each class");
  std::ranges::stable_sort(entries_, {}, &Entry::label);
} catch (const fs::filesystem_error& error) {
  fail<IoError>("ImageFolder: '", error.path1().string(), "' cannot be listed: ", error.code().message());
}

std::vector<Tensor> ImageFolder::get(int64_t index) const {
  if (index < 0 || index >= size()) fail<ValueError>("ImageFolder: there is no example ", index, " among its ", size());
  const Tensor image = read_image(entries_[index].path, options_.reading);
  return {options_.transform ? options_.transform(image) : image, host_scalar(entries_[index].label, DType::int64)};
}

}  // namespace subgrad
