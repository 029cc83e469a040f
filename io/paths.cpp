#include <subgrad/core/base/system/path.hpp>
#include <subgrad/io/paths.hpp>
#include <subgrad/io/tensor_file.hpp>

#include <algorithm>
#include <filesystem>

namespace subgrad::detail {
namespace {

namespace fs = std::filesystem;

constexpr int longest_chain = 40;  // of links, as in Linux

bool lies_in(const fs::path& path, const fs::path& folder) {
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  return !error && std::mismatch(real.begin(), real.end(), path.begin(), path.end()).first == real.end();
}

}  // namespace

std::string link_target(const std::string& path) {
  fs::path target = to_path(path);
  for (int links = 0; links < longest_chain; ++links) {
    std::error_code no_link;
    const fs::path next = fs::read_symlink(target, no_link);
    if (no_link) break;
    target = target.parent_path() / next;
  }
  return target.string();
}

std::string path_beside(const std::string& document, const std::string& relative) {
  if (relative.empty() || to_path(relative).has_root_path() || relative.find('\0') != std::string::npos) {
    fail<IoError>("expected a path relative to the folder of this file, found ", in_quotes(relative));
  }
  const fs::path own = to_path(document).parent_path() / ".";
  const fs::path linked = to_path(link_target(document)).parent_path() / ".";
  std::error_code error;
  const bool is_absent = fs::symlink_status(own / to_path(relative), error).type() == fs::file_type::not_found;
  const fs::path path = fs::canonical((is_absent ? linked : own) / to_path(relative), error);
  if (error) fail<IoError>("cannot find the tensor file ", in_quotes(relative), ": ", error.message());
  if (!lies_in(path, own) && !lies_in(path, linked)) {
    fail<IoError>(in_quotes(relative), " lies outside the folder of this file; a tensor file must be in or below it");
  }
  if (fs::is_directory(path, error)) fail<IoError>(in_quotes(relative), " is not a regular file");
  return path.string();
}

}  // namespace subgrad::detail
