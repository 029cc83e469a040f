#pragma once

#include <subgrad/core/base/ref.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace subgrad::detail {

/// The memory that a tensor and its views share, in one allocation with this header.
class Storage final : public Counted {
 public:
  /// Uninitialised, and aligned to a cache line.
  static Ref<Storage> allocate(int64_t bytes);
  static void destroy(Storage* storage) noexcept;

  std::byte* data() const { return data_; }

  /// Counts the writes in place, so that the tape can tell when a value that it saved has changed.
  uint32_t version() const { return version_.load(std::memory_order_relaxed); }
  void mark_written() { version_.fetch_add(1, std::memory_order_relaxed); }

 private:
  Storage(std::byte* data, size_t block_bytes) : data_(data), block_bytes_(block_bytes) {}
  ~Storage() = default;

  std::atomic<uint32_t> version_{0};
  std::byte* data_;
  size_t block_bytes_;
};

}  // namespace subgrad::detail
