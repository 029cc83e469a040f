#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace subgrad {

/// Returns to the system the blocks that freed tensors left for reuse: the large ones, this thread's small ones, and
/// those on devices.
void release_cached_memory();

namespace detail {

/// Has `release_cached_memory` call `release(cache)` too, from now on.
void on_release_cached_memory(void (*release)(void*), void* cache);

/// Uninitialised memory, aligned as `malloc` aligns it. Running out is an `Error` that gives the size.
void* allocate(size_t bytes);
/// Frees what `allocate(bytes)` gave.
void deallocate(void* block, size_t bytes) noexcept;
/// Throws that `Error`, for memory that comes from elsewhere.
[[noreturn]] void fail_out_of_memory(size_t bytes);

/// Addresses for that many bytes, which take memory only as they are touched. They may be far more than the machine
/// has.
std::byte* reserve_pages(int64_t bytes);
void release_pages(std::byte* pages, int64_t bytes) noexcept;

/// `allocate` and `deallocate` for a kernel's working memory, which counts against the `Budget` of its caller.
void* allocate_scratch(size_t bytes);
void deallocate_scratch(void* block, size_t bytes) noexcept;

/// A kernel's uninitialised working memory, aligned to a cache line.
class Scratch {
 public:
  explicit Scratch(int64_t bytes) : bytes_(static_cast<size_t>(bytes) + 64), block_(allocate_scratch(bytes_)) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { deallocate_scratch(block_, bytes_); }

  std::byte* data() const { return cache_aligned(block_); }

  /// The first address from `block` on that starts a cache line.
  static std::byte* cache_aligned(void* block) {
    return static_cast<std::byte*>(block) + (-reinterpret_cast<uintptr_t>(block) & 63U);
  }

 private:
  size_t bytes_;
  void* block_;
};

/// The same, but on the stack if it takes at most `Small` bytes.
template <int64_t Small>
class SmallScratch {
 public:
  explicit SmallScratch(int64_t bytes) : data_(bytes <= Small ? small_ : large_.emplace(bytes).data()) {}
  std::byte* data() const { return data_; }

 private:
  alignas(64) std::byte small_[Small];
  std::optional<Scratch> large_;
  std::byte* data_;
};

}  // namespace detail
}  // namespace subgrad
