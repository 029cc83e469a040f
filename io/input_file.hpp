#pragma once

#include <subgrad/core/base/fail.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

struct gzFile_s;

namespace subgrad::detail {

/// A file or pipe that is read once from its start, and unpacked on the way if it is gzipped.
class InputFile {
 public:
  /// `reader` is the public function that errors are to name.
  InputFile(const char* reader, std::string path);

  /// Fills `bytes`, which must be under 2 GiB, and returns how many there were: fewer only at the end of the file.
  size_t read(std::span<std::byte> bytes);
  bool is_gzipped() const;
  /// An upper bound on the bytes that reading can give, known from the file's size alone.
  int64_t most_bytes() const;

  /// Throws an `IoError` that names the file.
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<IoError>(reader_, ": '", path_, "' ", parts...);
  }

 private:
  const char* reader_;
  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

}  // namespace subgrad::detail
