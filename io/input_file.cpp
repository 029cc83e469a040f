#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/io/input_file.hpp>

#include <zlib.h>

#include <filesystem>
#include <limits>
#include <system_error>
#include <utility>

namespace subgrad::detail {
namespace {

constexpr unsigned buffer_bytes = 1U << 17;
/// Deflate spends at least two bits on a run of 258 bytes.
constexpr int64_t best_gzip_ratio = 1032;

}  // namespace

InputFile::InputFile(const char* reader, std::string path)
    : reader_(reader), path_(std::move(path)), file_(nullptr, gzclose) {
  Descriptor opened(path_, Opening::stream);
  if (opened) file_.reset(gzdopen(opened.number(), "rb"));
  if (!file_) refuse("cannot be opened: ", last_system_error());
  opened.release();
  gzbuffer(file_.get(), buffer_bytes);
}

size_t InputFile::read(std::span<std::byte> bytes) {
  const int count = gzread(file_.get(), bytes.data(), static_cast<unsigned>(bytes.size()));
  int error = Z_OK;
  gzerror(file_.get(), &error);
  if (error == Z_ERRNO) refuse("cannot be read: ", last_system_error());
  if (error == Z_BUF_ERROR) refuse("is cut off: its gzip stream has no end");
  if (error != Z_OK) refuse("cannot be unpacked as gzip: ", zError(error));
  return static_cast<size_t>(count);
}

bool InputFile::is_gzipped() const { return gzdirect(file_.get()) == 0; }

int64_t InputFile::most_bytes() const {
  std::error_code has_no_size;
  const auto size = static_cast<int64_t>(std::filesystem::file_size(to_path(path_), has_no_size));
  if (has_no_size) return std::numeric_limits<int64_t>::max();
  return is_gzipped() ? size * best_gzip_ratio : size;
}

}  // namespace subgrad::detail
