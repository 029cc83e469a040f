#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/storage.hpp>

#include <new>

namespace subgrad::detail {

Ref<Storage> Storage::allocate(int64_t bytes) {
  const size_t block_bytes = sizeof(Storage) + 63 + static_cast<size_t>(bytes);
  void* block = detail::allocate(block_bytes);
  std::byte* data = Scratch::cache_aligned(static_cast<Storage*>(block) + 1);
  return Ref<Storage>::adopt(new (block) Storage(data, block_bytes));
}

void Storage::destroy(Storage* storage) noexcept {
  const size_t block_bytes = storage->block_bytes_;
  storage->~Storage();
  deallocate(storage, block_bytes);
}

}  // namespace subgrad::detail
