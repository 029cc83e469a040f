// The part of `Descriptor` that is the same on every system.

#include <subgrad/core/base/system/descriptor.hpp>

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace subgrad::detail {
namespace {

/// macOS and Windows refuse 2 GiB at once.
unsigned transfer_size(uint64_t wanted) { return static_cast<unsigned>(std::min<uint64_t>(wanted, 1U << 30U)); }

}  // namespace

Descriptor::Descriptor(const std::string& path, Opening opening) {
  if (path.find('\0') != std::string::npos) {
    errno = EINVAL;
  } else {
    number_ = open(path, opening);
  }
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

void Descriptor::copy_to(int number) const { dup2(number_, number); }

int64_t Descriptor::read_at(int64_t offset, void* bytes, int64_t count) const {
  int64_t done = 0;
  while (done < count) {
    const int64_t moved = read_once(offset + done, static_cast<char*>(bytes) + done, transfer_size(count - done));
    if (moved == 0) break;
    if (moved < 0 && errno != EINTR) return -1;
    done += std::max<int64_t>(moved, 0);
  }
  return done;
}

int64_t Descriptor::read_some(std::string& bytes) const {
  std::array<char, 1 << 16> block;
  int64_t moved = 0;
  do {
    moved = read(number_, block.data(), block.size());
  } while (moved < 0 && errno == EINTR);
  if (moved > 0) bytes.append(block.data(), static_cast<size_t>(moved));
  return moved;
}

bool Descriptor::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const int64_t moved = ::write(number_, bytes.data(), transfer_size(bytes.size()));
    if (moved < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<int64_t>(moved, 0));
  }
  return true;
}

std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace subgrad::detail
