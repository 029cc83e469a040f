#include <subgrad/io/paths.hpp>
#include <subgrad/io/tensor_file.hpp>

#include <algorithm>
#include <filesystem>

namespace subgrad::detail {

std::string path_beside(const std::string& document, const std::string& relative) {
  namespace fs = std::filesystem;
  if (relative.empty() || fs::path(relative).is_absolute() || relative.find('\0') != std::string::npos) {
    fail<IoError>("expected a path relative to the folder of this file, found ", in_quotes(relative));
  }
  std::error_code error;
  const fs::path folder = fs::canonical(fs::path(document).parent_path() / ".", error);
  const fs::path path = error ? folder : fs::canonical(folder / relative, error);
  if (error) fail<IoError>("cannot find the tensor file ", in_quotes(relative), ": ", error.message());
  if (std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first != folder.end()) {
    fail<IoError>(in_quotes(relative), " lies outside the folder of this file; a tensor file must be in or below it");
  }
  return path;
}

}  // namespace subgrad::detail
