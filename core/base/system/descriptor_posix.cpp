#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/core/base/system/path.hpp>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

namespace subgrad::detail {
namespace {

int flags_for(Opening opening) {
  switch (opening) {
    case Opening::stream:
      return O_RDONLY;
    case Opening::seekable:
      return O_RDONLY | O_NONBLOCK;
    case Opening::create:
      return O_WRONLY | O_CREAT | O_EXCL;
    case Opening::append:
      return O_RDWR | O_CREAT | O_APPEND;
    case Opening::draft:
      break;
  }
  return O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK;
}

bool write_through(int number) {
#ifdef __APPLE__
  if (fcntl(number, F_FULLFSYNC) == 0) return true;  // there, `fsync` stops at the drive's cache
#endif
  return fsync(number) == 0;
}

}  // namespace

int Descriptor::open(const std::string& path, Opening opening) {
  return ::open(path.c_str(), flags_for(opening) | O_CLOEXEC, 0666);
}

Descriptor Descriptor::duplicate(int number) { return Descriptor(fcntl(number, F_DUPFD_CLOEXEC, 0)); }

Descriptor Descriptor::null_device() { return Descriptor(::open("/dev/null", O_WRONLY | O_CLOEXEC)); }

std::optional<int64_t> Descriptor::size() const {
  struct stat status {};
  if (fstat(number_, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size;
}

bool Descriptor::is_named(const std::string& path) const {
  struct stat held {};
  struct stat named {};
  return fstat(number_, &held) == 0 && lstat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

int64_t Descriptor::read_once(int64_t offset, void* bytes, unsigned count) const {
  return pread(number_, bytes, count, offset);
}

bool Descriptor::truncate(int64_t size) const { return ftruncate(number_, size) == 0; }

void Descriptor::lock() const {
  while (flock(number_, LOCK_EX) != 0 && errno == EINTR) {
  }
}

void Descriptor::copy_permissions(const std::string& path) const {
  // Some file systems have no permissions to keep, so a failure here is none of the write.
  if (struct stat model{}; stat(path.c_str(), &model) == 0) fchmod(number_, model.st_mode & 0777U);
}

bool Descriptor::commit(const std::string& from, const std::string& to) {
  if (!write_through(number_) || std::rename(from.c_str(), to.c_str()) != 0) return false;
  *this = Descriptor();
  // The new name lasts through a power cut only once the folder is synced, which not every file system can do.
  const Descriptor folder(std::filesystem::path(to).parent_path(), Opening::stream);
  return !folder || write_through(folder.number()) || errno == EINVAL;
}

std::filesystem::path to_path(const std::string& utf8) { return utf8; }

bool is_writable(const std::string& path) { return access(path.c_str(), W_OK) == 0; }

std::string make_temporary_folder(const std::string& stem) {
  std::string folder = std::filesystem::temp_directory_path() / (stem + "XXXXXX");
  if (mkdtemp(folder.data()) == nullptr) throw IoError(text("cannot make ", folder, ": ", last_system_error()));
  return folder;
}

}  // namespace subgrad::detail
