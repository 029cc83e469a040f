#include <subgrad/io/descriptor.hpp>

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace subgrad::detail {
namespace {

constexpr size_t largest_transfer = size_t{1} << 30;  // macOS refuses 2 GiB at once

}  // namespace

Descriptor::Descriptor(const std::string& path, int flags) {
  if (path.find('\0') != std::string::npos) {
    errno = EINVAL;
  } else {
    number_ = open(path.c_str(), flags | O_CLOEXEC, 0666);
  }
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

int64_t Descriptor::read_at(int64_t offset, void* bytes, int64_t count) const {
  int64_t done = 0;
  while (done < count) {
    const size_t wanted = std::min(static_cast<size_t>(count - done), largest_transfer);
    const ssize_t moved = pread(number_, static_cast<char*>(bytes) + done, wanted, offset + done);
    if (moved == 0) break;
    if (moved < 0 && errno != EINTR) return -1;
    done += std::max<ssize_t>(moved, 0);
  }
  return done;
}

int64_t Descriptor::read_some(std::string& bytes) const {
  std::array<char, 1 << 16> block;
  ssize_t moved = 0;
  do {
    moved = read(number_, block.data(), block.size());
  } while (moved < 0 && errno == EINTR);
  if (moved > 0) bytes.append(block.data(), static_cast<size_t>(moved));
  return moved;
}

bool Descriptor::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t moved = ::write(number_, bytes.data(), std::min(bytes.size(), largest_transfer));
    if (moved < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(moved, 0));
  }
  return true;
}

std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace subgrad::detail
