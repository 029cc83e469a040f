#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/storage.hpp>

#include <new>

namespace subgrad::detail {
namespace {

/// It follows the header of a borrowed storage, where the elements would be.
using Owner = std::shared_ptr<const void>;

/// The header, and room to align the elements.
constexpr size_t header_bytes = sizeof(Storage) + 63;
/// Below this, a capture takes ordinary memory, which it never touches either.
constexpr int64_t smallest_reserved = 60 << 10;

}  // namespace

Ref<Storage> Storage::reserve(Device device, int64_t bytes) {
  Ref<Storage> storage;
  if (device.is_cpu() && bytes < smallest_reserved) {
    const CapturePause at_once;
    storage = allocate(bytes);
  } else {
    std::byte* const data = device.is_cpu() ? reserve_pages(bytes) : kernels::Buffer::origin();
    storage = Ref<Storage>::adopt(::new Storage(data, header_bytes + static_cast<size_t>(bytes), Source::reserved));
    if (!device.is_cpu()) storage->buffer_ = new kernels::Buffer{kernels::DeviceBackend::of(device), 0, bytes};
  }
  Capture::active()->on_new_storage(*storage, bytes);
  return storage;
}

void Storage::commit() {
  if (source_ != Source::reserved || buffer_ == nullptr) return;
  if (Budget::current != nullptr) Budget::current->take(buffer_->bytes);
  delete std::exchange(buffer_, buffer_->backend->allocate(buffer_->bytes));
  source_ = Source::own;
}

Ref<Storage> Storage::allocate(int64_t bytes) {
  if (is_capturing()) return reserve(Device(), bytes);
  if (Budget::current != nullptr) Budget::current->take(bytes);
  const size_t block_bytes = header_bytes + static_cast<size_t>(bytes);
  void* block = detail::allocate(block_bytes);
  std::byte* data = Scratch::cache_aligned(static_cast<Storage*>(block) + 1);
  return Ref<Storage>::adopt(::new (block) Storage(data, block_bytes, Source::own));
}

Ref<Storage> Storage::allocate_on(Device device, int64_t bytes, DType dtype) {
  kernels::DeviceBackend::of(device)->require(dtype);
  if (is_capturing()) return reserve(device, bytes);
  if (Budget::current != nullptr) Budget::current->take(bytes);
  kernels::Buffer* const buffer = kernels::DeviceBackend::of(device)->allocate(bytes);
  auto* const storage =
      ::new Storage(kernels::Buffer::origin(), header_bytes + static_cast<size_t>(bytes), Source::own);
  storage->buffer_ = buffer;
  return Ref<Storage>::adopt(storage);
}

Device Storage::device_of_buffer() const { return kernels::device_of(buffer_); }

Ref<Storage> Storage::borrow(std::byte* data, bool writable, Owner owner, kernels::Buffer* buffer) {
  constexpr size_t block_bytes = sizeof(Storage) + sizeof(Owner);
  void* block = detail::allocate(block_bytes);
  auto* storage = ::new (block) Storage(data, block_bytes, writable ? Source::borrowed : Source::borrowed_const);
  storage->buffer_ = buffer;
  new (storage + 1) Owner(std::move(owner));
  if (Capture* const capture = Capture::active()) capture->on_new_storage(*storage, 0);
  return Ref<Storage>::adopt(storage);
}

void Storage::mark_written() {
  if (!is_writable()) fail<ValueError>("the target wraps a const buffer; clone it first");
  version_.fetch_add(1, std::memory_order_relaxed);
}

void Storage::destroy(Storage* storage) noexcept {
  const size_t block_bytes = storage->block_bytes_;
  if (storage->source_ == Source::reserved) {
    if (storage->buffer_ == nullptr) release_pages(storage->data_, static_cast<int64_t>(block_bytes - header_bytes));
    delete storage->buffer_;
    return ::delete storage;
  }
  if (storage->is_borrowed()) {
    std::destroy_at(std::launder(reinterpret_cast<Owner*>(storage + 1)));
  } else if (Budget::current != nullptr) {
    Budget::current->give_back(static_cast<int64_t>(block_bytes - header_bytes));
  }
  if (kernels::Buffer* const buffer = storage->buffer_; buffer != nullptr && !storage->is_borrowed()) {
    buffer->backend->release(buffer);
    return ::delete storage;
  }
  storage->~Storage();
  deallocate(storage, block_bytes);
}

}  // namespace subgrad::detail
