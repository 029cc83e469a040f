#pragma once

#include <subgrad/core/base/device.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/gpu/driver.hpp>

#include <map>

namespace subgrad::detail::kernels::gpu {

/// Keeps a device's freed buffers for reuse, since a driver takes long to allocate, and may wait for its queue. The
/// queue runs in order, so a buffer can be handed out again while earlier work still reads it. One thread uses it at a
/// time.
class MemoryPool {
 public:
  MemoryPool(DeviceBackend& backend, Driver& driver) : backend_(backend), driver_(driver) {}

  /// When the device is full it empties the cache and tries once more. Null if that fails too.
  Buffer* take(int64_t bytes);
  void give_back(Buffer* buffer) noexcept;
  void clear() noexcept;

  MemoryStats stats() const { return {used_, cached_, peak_}; }
  void reset_peak() { peak_ = used_; }

 private:
  Buffer* allocate(int64_t bytes);

  DeviceBackend& backend_;
  Driver& driver_;
  std::multimap<int64_t, std::unique_ptr<Buffer>> free_;  // by size
  int64_t used_ = 0;
  int64_t most_used_ = 0;  // which bounds the cache, and so is never reset
  int64_t peak_ = 0;
  int64_t cached_ = 0;
};

}  // namespace subgrad::detail::kernels::gpu
