#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace subgrad::detail {

enum class Opening {
  stream,    // to read from start to end; it may be a pipe
  seekable,  // to read at any offset; a pipe is not waited for
  create,    // to write a file that must not exist
  append,    // to read, and to write at the end; it is made if need be
  draft      // to write a file that will be renamed; it is made if need be, and must not be a link
};

/// Owns a file descriptor, which no child inherits. Paths are UTF-8 on every system, and bytes pass unchanged. What
/// fails returns false or -1 and leaves the cause in `errno`.
class Descriptor {
 public:
  static constexpr int standard_input = 0;
  static constexpr int standard_output = 1;

  Descriptor() = default;
  /// A path with a zero byte in it fails, since the system would see a shorter one.
  Descriptor(const std::string& path, Opening opening);
  /// Takes over an open one.
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  /// A second descriptor for what `number` has open.
  static Descriptor duplicate(int number);
  /// One that discards what is written to it.
  static Descriptor null_device();
  /// Makes `number` lead where this does.
  void copy_to(int number) const;

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }
  /// Leaves the closing to the caller.
  int release() { return std::exchange(number_, -1); }

  /// Nothing unless it is a regular file.
  std::optional<int64_t> size() const;
  /// Whether `path` itself, not a link there, is this file.
  bool is_named(const std::string& path) const;

  /// Returns how many bytes there were: fewer than `count` only at the end of the file.
  int64_t read_at(int64_t offset, void* bytes, int64_t count) const;
  /// Waits for some bytes of a stream, adds them to `bytes`, and returns how many there were: 0 at its end.
  int64_t read_some(std::string& bytes) const;
  bool write(std::string_view bytes) const;
  bool truncate(int64_t size) const;

  /// Waits until no other descriptor has locked the file, if its file system has locks. Closing unlocks it.
  void lock() const;
  /// Gives it the permissions of the file at `path`, where the system keeps them with the file.
  void copy_permissions(const std::string& path) const;
  /// Writes this draft, which is at `from`, through to the disk, and gives it the name `to` in one step. Once it has
  /// that name it is closed, even if something fails afterwards.
  bool commit(const std::string& from, const std::string& to);

 private:
  static int open(const std::string& path, Opening opening);
  /// One call of the system, which may read fewer bytes than there are.
  int64_t read_once(int64_t offset, void* bytes, unsigned count) const;

  int number_ = -1;
};

/// Whether this process may write to the existing file at `path`.
bool is_writable(const std::string& path);

/// Makes a folder for this user among the temporary files, whose name starts with `stem`. Failing is an `IoError`.
std::string make_temporary_folder(const std::string& stem);

/// The words for `errno`.
std::string last_system_error();

}  // namespace subgrad::detail
