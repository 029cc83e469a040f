#pragma once

#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/core/base/system/path.hpp>

#ifndef _WIN32
#include <sys/resource.h>
#endif

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "support/catch.hpp"

namespace subgrad::test {

/// A new folder that goes, with all in it, at the end of the scope. Its name is in no code page of Windows.
class ScratchFolder {
 public:
  ScratchFolder() = default;
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(detail::to_path(folder_), ignored);
  }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }

  /// Returns the path of the file.
  std::string write(const std::string& name, const std::string& bytes) const {
    std::ofstream(detail::to_path(path(name)), std::ios::binary) << bytes;
    return path(name);
  }

  std::set<std::string> names() const {
    std::set<std::string> found;
    for (const auto& entry : std::filesystem::directory_iterator(detail::to_path(folder_)))
      found.insert(entry.path().filename().string());
    return found;
  }

 private:
  std::string folder_ = detail::make_temporary_folder("subgrad-é張-");
};

inline std::string content_of(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(detail::to_path(path), std::ios::binary).rdbuf();
  return bytes.str();
}

/// An empty value takes the variable away.
inline void set_variable(const std::string& name, const std::string& value) {
#ifdef _WIN32
  _wputenv(detail::to_path(name + '=' + value).c_str());
#else
  value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
#endif
}

/// Makes `link` lead to `target`, and returns whether the system has such links. Windows has them only for some users.
inline bool make_link([[maybe_unused]] const std::string& target, [[maybe_unused]] const std::string& link) {
#ifdef _WIN32
  return false;
#else
  std::filesystem::create_symlink(target, link);
  return true;
#endif
}

#ifndef _WIN32
/// Until the end of the scope, a write that takes a file past `bytes` fails part way, as it does on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit lower{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &lower);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};
#endif

}  // namespace subgrad::test
