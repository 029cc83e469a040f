#pragma once

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/system/descriptor.hpp>

#include <string>
#include <string_view>

namespace subgrad::detail {

/// A file that takes its name only once it is whole and on the disk. Until `commit`, an old file of that name is
/// untouched, and the bytes go to `.NAME.partial` beside it.
///
/// That name is fixed, so that the next write takes over what a killed one left. A lock on it makes writers of the same
/// path take turns.
class AtomicFile {
 public:
  /// `writer` is the public function that errors are to name.
  AtomicFile(const char* writer, std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  void open_partial();
  /// Throws an `IoError` with the cause in `errno`, unless the call succeeded.
  void require(bool succeeded) const;

  const char* writer_;
  std::string path_;
  std::string target_;  // `path_` with its links followed
  std::string partial_;
  Descriptor file_;  // open for as long as `partial_` is ours to remove
};

}  // namespace subgrad::detail
