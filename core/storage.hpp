#pragma once

#include <subgrad/core/base/ref.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace subgrad::detail {

/// The memory that a tensor and its views share: in one allocation with this header, or else a caller's.
class Storage final : public Counted {
 public:
  /// Uninitialised, and aligned to a cache line.
  static Ref<Storage> allocate(int64_t bytes);
  /// A caller's memory. `owner`, which may be null, is held until the storage is freed.
  static Ref<Storage> borrow(std::byte* data, bool writable, std::shared_ptr<const void> owner);
  static void destroy(Storage* storage) noexcept;

  std::byte* data() const { return data_; }
  /// If so, the caller can see it too, and another storage may overlap it.
  bool is_borrowed() const { return source_ != Source::own; }

  /// Counts the writes in place, so that the tape can tell when a value that it saved has changed.
  uint32_t version() const { return version_.load(std::memory_order_relaxed); }
  /// Call it before the write: memory that was lent as const is a `ValueError`.
  void mark_written();

 private:
  enum class Source : uint8_t { own, borrowed, borrowed_const };

  Storage(std::byte* data, size_t block_bytes, Source source)
      : data_(data), block_bytes_(block_bytes), source_(source) {}
  ~Storage() = default;

  std::atomic<uint32_t> version_{0};
  std::byte* data_;
  size_t block_bytes_;
  Source source_;
};

}  // namespace subgrad::detail
