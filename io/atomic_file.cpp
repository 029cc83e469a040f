#include <subgrad/io/atomic_file.hpp>
#include <subgrad/io/paths.hpp>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

namespace subgrad::detail {
namespace {

namespace fs = std::filesystem;

constexpr size_t longest_stem = 240;  // a file's name has at most 255 bytes

bool is_named(const Descriptor& file, const std::string& path) {
  struct stat held {};
  struct stat named {};
  return fstat(file.number(), &held) == 0 && lstat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

}  // namespace

AtomicFile::AtomicFile(const char* writer, std::string path) : writer_(writer), path_(std::move(path)) {
  if (path_.empty() || path_.find('\0') != std::string::npos) {
    fail<IoError>(writer_, ": the path is empty or has a zero byte in it");
  }
  struct stat old {};
  const bool exists = stat(path_.c_str(), &old) == 0;
  require(exists || errno == ENOENT);  // a loop of links, for one
  // A rename would replace a device or a read-only file without a word.
  if (exists && !S_ISREG(old.st_mode)) fail<IoError>(writer_, ": '", path_, "' is not a regular file");
  require(!exists || access(path_.c_str(), W_OK) == 0);

  std::error_code error;
  const fs::path named = link_target(path_);
  const fs::path target = fs::canonical(named.parent_path() / ".", error) / named.filename();
  errno = error.value();
  require(!error);
  target_ = target;
  partial_ = target.parent_path() / text(".", target.filename().string().substr(0, longest_stem), ".partial");
  open_partial();
  // Some file systems have no permissions to keep, so a failure here is none of the write.
  if (exists) fchmod(file_.number(), old.st_mode & 0777U);
}

AtomicFile::~AtomicFile() {
  if (file_) unlink(partial_.c_str());
}

void AtomicFile::open_partial() {
  // The writer that held the lock before has renamed or removed the file that was opened here.
  do {
    file_ = Descriptor(partial_, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK);
    require(static_cast<bool>(file_));
    // On a file system without locks, one writer is still safe.
    while (flock(file_.number(), LOCK_EX) != 0 && errno == EINTR) {
    }
  } while (!is_named(file_, partial_));
  require(ftruncate(file_.number(), 0) == 0);
}

void AtomicFile::write(std::string_view bytes) { require(file_.write(bytes)); }

void AtomicFile::commit() {
  require(fsync(file_.number()) == 0);
  require(std::rename(partial_.c_str(), target_.c_str()) == 0);
  file_ = Descriptor();
  // The new name lasts through a power cut only once the folder is synced, which not every file system can do.
  const Descriptor folder(fs::path(target_).parent_path(), O_RDONLY | O_DIRECTORY);
  require(!folder || fsync(folder.number()) == 0 || errno == EINVAL);
}

void AtomicFile::require(bool succeeded) const {
  if (!succeeded) fail<IoError>(writer_, ": '", path_, "' cannot be written: ", last_system_error());
}

}  // namespace subgrad::detail
