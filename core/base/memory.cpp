// A fresh large block costs a page fault for every page, which takes longer than most kernels do. So freed blocks wait
// in a cache. It holds no more than the program has ever had in use at once, and never more than `cache_limit`.
// Small blocks wait in lists of the thread that freed them, since `malloc` and `free` would be a fifth of a tiny op.

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/system/machine.hpp>
#include <subgrad/core/base/system/process.hpp>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <new>
#include <utility>

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define SUBGRAD_SANITIZED
#endif
#endif

namespace subgrad {
namespace {

#if defined(SUBGRAD_SANITIZED) || defined(__SANITIZE_ADDRESS__)
constexpr size_t smallest_cached = SIZE_MAX;  // reuse and rounding would hide errors from the sanitizer
constexpr size_t smallest_unlisted = 0;
#else
constexpr size_t smallest_cached = size_t{64} << 10;
// MinGW frees a thread's variables before it runs their destructors, so there a thread keeps no lists.
constexpr size_t smallest_unlisted = detail::for_this_system(512, 512, 0);
#endif
constexpr size_t cache_limit = size_t{1} << 30;

/// Rounds up to one of 16 sizes between powers of two, so that similar requests share blocks.
size_t size_class(size_t bytes) {
  const size_t step = std::bit_floor(bytes) / 16;
  return (bytes + step - 1) / step * step;
}

std::mutex cache_mutex;
[[maybe_unused]] const bool survives_fork = detail::lock_across_fork<cache_mutex>();

class BlockCache {
 public:
  void* take(size_t bytes) {
    const std::lock_guard lock(cache_mutex);
    void* block = reuse(bytes);
    if (block == nullptr) block = detail::malloc_on_huge_pages(bytes);
    if (block == nullptr) {
      shrink_to(0);
      block = detail::malloc_on_huge_pages(bytes);
    }
    if (block != nullptr) in_use_ += bytes;
    peak_ = std::max(peak_, in_use_);
    return block;
  }

  void give_back(void* block, size_t bytes) {
    const std::lock_guard lock(cache_mutex);
    in_use_ -= bytes;
    if (bytes > cache_limit) return std::free(block);
    if (count_ == capacity) std::free(remove(0));
    blocks_[count_++] = {block, bytes};
    cached_ += bytes;
    shrink_to(std::min(peak_, cache_limit));
  }

  void clear() {
    const std::lock_guard lock(cache_mutex);
    shrink_to(0);
    peak_ = in_use_;
  }

 private:
  static constexpr size_t capacity = 1024;
  struct Block {
    void* address;
    size_t bytes;
  };

  /// The newest block of this size, which is the likeliest to be in the processor's cache.
  void* reuse(size_t bytes) {
    for (size_t i = count_; i-- > 0;) {
      if (blocks_[i].bytes == bytes) return remove(i);
    }
    return nullptr;
  }

  void* remove(size_t i) {
    const Block block = blocks_[i];
    std::copy(blocks_ + i + 1, blocks_ + count_, blocks_ + i);
    --count_;
    cached_ -= block.bytes;
    return block.address;
  }

  void shrink_to(size_t bytes) {
    while (cached_ > bytes) std::free(remove(0));
  }

  Block blocks_[capacity]{};  // oldest first
  size_t count_ = 0;
  size_t cached_ = 0;
  size_t in_use_ = 0;
  size_t peak_ = 0;
};

/// Never destroyed, because static tensors may be freed after it would be.
BlockCache& cache() {
  static auto* const instance = new BlockCache;
  return *instance;
}

/// One thread's freed small blocks. It has no destructor, since static tensors may be freed after that would have run.
class SmallBlocks {
 public:
  void* take(size_t bytes) {
    List& list = list_for(bytes);
    if (list.first == nullptr) return std::malloc(rounded(bytes));
    list.room += rounded(bytes);
    return std::exchange(list.first, list.first->next);
  }

  void give_back(void* block, size_t bytes) {
    List& list = list_for(bytes);
    if (list.room < rounded(bytes)) return overflow(block);
    list.room -= rounded(bytes);
    list.first = new (block) Link{list.first};
  }

  /// Frees every block, and from then on keeps up to `room` bytes of each size.
  void reset(size_t room) {
    for (List& list : lists_) {
      while (list.first != nullptr) std::free(std::exchange(list.first, list.first->next));
      list.room = room;
    }
    room_ = room;
  }
  void clear() { reset(room_); }

 private:
  static constexpr size_t step = 32;
  struct Link {
    Link* next;
  };
  struct List {
    Link* first;
    size_t room;
  };

  static size_t rounded(size_t bytes) { return (bytes / step + 1) * step; }
  List& list_for(size_t bytes) { return lists_[bytes / step]; }

  /// The lists start with no room, so a thread's first block comes here and arranges for them to end with the thread.
  [[gnu::noinline]] void overflow(void* block) {
    struct Lifetime {
      SmallBlocks& blocks;

      explicit Lifetime(SmallBlocks& opened) : blocks(opened) { blocks.reset(size_t{1} << 20); }
      ~Lifetime() { blocks.reset(0); }
    };
    std::free(block);
    if (std::exchange(opened_, true)) return;
    thread_local const Lifetime lifetime(*this);
  }

  List lists_[smallest_unlisted / step + 1]{};
  size_t room_ = 0;
  bool opened_ = false;
};

thread_local constinit SmallBlocks small_blocks;

[[gnu::noinline]] void* take_unlisted(size_t bytes) {
  return bytes < smallest_cached ? std::malloc(bytes) : cache().take(size_class(bytes));
}

[[gnu::noinline]] void give_back_unlisted(void* block, size_t bytes) {
  bytes < smallest_cached ? std::free(block) : cache().give_back(block, size_class(bytes));
}

/// A list that only grows, and so needs no lock.
struct OtherCache {
  void (*release)(void*);
  void* cache;
  const OtherCache* next;
};
std::atomic<const OtherCache*> other_caches = nullptr;

}  // namespace

void release_cached_memory() {
  cache().clear();
  small_blocks.clear();
  for (const OtherCache* other = other_caches; other != nullptr; other = other->next) other->release(other->cache);
  detail::trim_heap();
}

void detail::on_release_cached_memory(void (*release)(void*), void* cache) {
  auto* const added = new OtherCache{release, cache, other_caches};
  while (!other_caches.compare_exchange_weak(added->next, added)) {
  }
}

[[gnu::noinline]] void detail::fail_out_of_memory(size_t bytes) {
  fail<Error>("out of memory: could not allocate ", bytes, " bytes");
}

void* detail::allocate(size_t bytes) {
  void* const block = bytes < smallest_unlisted ? small_blocks.take(bytes) : take_unlisted(bytes);
  if (block == nullptr) detail::fail_out_of_memory(bytes);
  return block;
}

std::byte* detail::reserve_pages(int64_t bytes) {
  void* const pages = map_pages(bytes);
  if (pages == nullptr) fail_out_of_memory(bytes);
  return static_cast<std::byte*>(pages);
}

void detail::release_pages(std::byte* pages, int64_t bytes) noexcept { unmap_pages(pages, bytes); }

void detail::deallocate(void* block, size_t bytes) noexcept {
  bytes < smallest_unlisted ? small_blocks.give_back(block, bytes) : give_back_unlisted(block, bytes);
}

}  // namespace subgrad
