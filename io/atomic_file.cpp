#include <subgrad/core/base/system/path.hpp>
#include <subgrad/io/atomic_file.hpp>
#include <subgrad/io/paths.hpp>

#include <algorithm>
#include <cerrno>
#include <filesystem>

namespace subgrad::detail {
namespace {

namespace fs = std::filesystem;

/// How much of `name` goes into that of its draft. A name has at most 255 bytes, and macOS and Windows refuse one that
/// ends within a character.
size_t stem_size(const std::string& name) {
  size_t size = std::min<size_t>(name.size(), 240);
  while (size > 0 && (static_cast<unsigned char>(name[size]) & 0xC0U) == 0x80) --size;
  return size;
}

}  // namespace

AtomicFile::AtomicFile(const char* writer, std::string path) : writer_(writer), path_(std::move(path)) {
  if (path_.empty() || path_.find('\0') != std::string::npos) {
    fail<IoError>(writer_, ": the path is empty or has a zero byte in it");
  }
  std::error_code error;
  const fs::file_status old = fs::status(to_path(path_), error);
  errno = error.value();
  require(fs::exists(old) || error == std::errc::no_such_file_or_directory);  // a loop of links, for one
  // A rename would replace a device or a read-only file without a word.
  if (fs::exists(old) && !fs::is_regular_file(old)) fail<IoError>(writer_, ": '", path_, "' is not a regular file");
  require(!fs::exists(old) || is_writable(path_));

  const fs::path named = to_path(link_target(path_));
  const fs::path target = fs::canonical(named.parent_path() / ".", error) / named.filename();
  errno = error.value();
  require(!error);
  target_ = target.string();
  const std::string name = target.filename().string();
  partial_ = (target.parent_path() / to_path(text(".", name.substr(0, stem_size(name)), ".partial"))).string();
  open_partial();
  file_.copy_permissions(path_);
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  if (file_) fs::remove(to_path(partial_), ignored);
}

void AtomicFile::open_partial() {
  // The writer that held the lock before has renamed or removed the file that was opened here.
  do {
    file_ = Descriptor(partial_, Opening::draft);
    require(static_cast<bool>(file_));
    file_.lock();  // on a file system without locks, one writer is still safe
  } while (!file_.is_named(partial_));
  require(file_.truncate(0));
}

void AtomicFile::write(std::string_view bytes) { require(file_.write(bytes)); }

void AtomicFile::commit() { require(file_.commit(partial_, target_)); }

void AtomicFile::require(bool succeeded) const {
  if (!succeeded) fail<IoError>(writer_, ": '", path_, "' cannot be written: ", last_system_error());
}

}  // namespace subgrad::detail
