#include <subgrad/core/kernels/gpu/memory_pool.hpp>

#include <algorithm>
#include <bit>

namespace subgrad::detail::kernels::gpu {
namespace {

/// Sixteen sizes to each doubling, so that tensors of nearly one size share buffers.
int64_t size_class(int64_t bytes) {
  const int64_t step = std::max<int64_t>(static_cast<int64_t>(std::bit_floor<uint64_t>(bytes)) / 16, 512);
  return std::max<int64_t>((bytes + step - 1) / step, 1) * step;
}

}  // namespace

Buffer* MemoryPool::take(int64_t bytes) {
  if (bytes > driver_.properties.memory_bytes) return nullptr;
  const int64_t size = size_class(bytes);
  Buffer* buffer = nullptr;
  if (const auto found = free_.find(size); found != free_.end()) {
    buffer = free_.extract(found).mapped().release();
    cached_ -= size;
  } else {
    // Sizes that keep changing would otherwise fill the device, which other programs may share.
    if (cached_ > std::max<int64_t>(2 * most_used_, 64 << 20)) clear();
    buffer = allocate(size);
    if (buffer == nullptr) {
      clear();
      driver_.finish();
      buffer = allocate(size);
    }
    if (buffer == nullptr) return nullptr;
  }
  used_ += size;
  most_used_ = std::max(most_used_, used_);
  peak_ = std::max(peak_, used_);
  return buffer;
}

Buffer* MemoryPool::allocate(int64_t bytes) {
  // Some drivers promise more than the device has, and fail only when a kernel touches it.
  if (used_ + cached_ + bytes > driver_.properties.memory_bytes) return nullptr;
  const uint64_t handle = driver_.allocate(bytes);
  return handle != 0 ? new Buffer{&backend_, handle, bytes} : nullptr;
}

void MemoryPool::give_back(Buffer* buffer) noexcept {
  used_ -= buffer->bytes;
  cached_ += buffer->bytes;
  free_.emplace(buffer->bytes, buffer);
}

void MemoryPool::clear() noexcept {
  for (const auto& [size, buffer] : free_) driver_.free(buffer->handle);
  free_.clear();
  cached_ = 0;
}

}  // namespace subgrad::detail::kernels::gpu
