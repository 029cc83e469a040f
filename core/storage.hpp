#pragma once

#include <subgrad/core/base/device.hpp>
#include <subgrad/core/base/dtype.hpp>
#include <subgrad/core/base/ref.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace subgrad::detail {

namespace kernels {
struct Buffer;
}

/// The memory that a tensor and its views share: in one allocation with this header, on a device, or a caller's.
class Storage final : public Counted {
 public:
  /// Uninitialised, and aligned to a cache line.
  static Ref<Storage> allocate(int64_t bytes);
  /// For elements of `dtype`, which the device may refuse.
  static Ref<Storage> allocate_on(Device device, int64_t bytes, DType dtype);
  /// A caller's memory. `owner`, which may be null, is held until the storage is freed. On a device it must
  /// keep `buffer` alive.
  static Ref<Storage> borrow(std::byte* data, bool writable, std::shared_ptr<const void> owner,
                             kernels::Buffer* buffer = nullptr);
  static void destroy(Storage* storage) noexcept;

  /// On a device it only stands for the start of the buffer, and cannot be read.
  std::byte* data() const { return data_; }
  /// Null on the host.
  const kernels::Buffer* buffer() const { return buffer_; }
  Device device() const { return buffer_ != nullptr ? device_of_buffer() : Device(); }
  /// If so, the caller can see it too, and another storage may overlap it.
  bool is_borrowed() const { return source_ >= Source::borrowed; }
  bool is_writable() const { return source_ != Source::borrowed_const; }

  /// Counts the writes in place, so that the tape can tell when a value that it saved has changed.
  uint32_t version() const { return version_.load(std::memory_order_relaxed); }
  /// Call it before the write: memory that was lent as const is a `ValueError`.
  void mark_written();

  /// The references to it but for those of `WatchedStorage`s.
  uint32_t owners() const { return references() - watchers_.load(std::memory_order_relaxed); }
  /// A storage that a capture made has only an address. This gives it memory, if it is on a device; the host's pages
  /// come as they are touched.
  void commit();
  /// Whether it was made after the `start_era` that gave that number.
  bool is_from(uint32_t era) const { return era_ >= era; }
  static uint32_t start_era() { return ++current_era; }

 private:
  friend class WatchedStorage;
  enum class Source : uint8_t { own, reserved, borrowed, borrowed_const };

  static Ref<Storage> reserve(Device device, int64_t bytes);

  Storage(std::byte* data, size_t block_bytes, Source source)
      : data_(data), block_bytes_(block_bytes), source_(source) {}
  ~Storage() = default;
  Device device_of_buffer() const;

  std::atomic<uint32_t> version_{0};
  std::byte* data_;
  kernels::Buffer* buffer_ = nullptr;
  size_t block_bytes_;  // on a device, what it would be on the host
  Source source_;
  std::atomic<uint32_t> watchers_{0};
  uint32_t era_ = current_era.load(std::memory_order_relaxed);

  static inline constinit std::atomic<uint32_t> current_era = 0;
};

/// A reference that keeps a storage alive, but does not count among its owners. So a plan can tell when the program has
/// let go of a tensor.
class WatchedStorage {
 public:
  WatchedStorage() = default;
  explicit WatchedStorage(Storage* storage) : storage_(Ref<Storage>::share(storage)) {
    if (storage != nullptr) ++storage->watchers_;
  }
  WatchedStorage(const WatchedStorage& other) : WatchedStorage(other.get()) {}
  WatchedStorage(WatchedStorage&&) noexcept = default;
  WatchedStorage& operator=(WatchedStorage other) noexcept {
    std::swap(storage_, other.storage_);
    return *this;
  }
  ~WatchedStorage() {
    if (storage_) --storage_->watchers_;
  }

  Storage* get() const { return storage_.get(); }
  Storage* operator->() const { return get(); }

 private:
  Ref<Storage> storage_;
};

}  // namespace subgrad::detail
