#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace subgrad::detail {

/// Owns a POSIX file descriptor. What fails returns false or -1 and leaves the cause in `errno`.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes the flags of `open`. A path with a zero byte in it fails, since the system would see a shorter one.
  Descriptor(const std::string& path, int flags);
  /// Takes over an open one.
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }

  /// Returns how many bytes there were: fewer than `count` only at the end of the file.
  int64_t read_at(int64_t offset, void* bytes, int64_t count) const;
  /// Waits for some bytes of a stream, adds them to `bytes`, and returns how many there were: 0 at its end.
  int64_t read_some(std::string& bytes) const;
  bool write(std::string_view bytes) const;

 private:
  int number_ = -1;
};

/// The words for `errno`.
std::string last_system_error();

}  // namespace subgrad::detail
