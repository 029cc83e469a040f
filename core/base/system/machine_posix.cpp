#include <subgrad/core/base/system/machine.hpp>

#include <sys/mman.h>

#include <cstdlib>

#ifdef __linux__
#include <malloc.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace subgrad::detail {

void* malloc_on_huge_pages(size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t huge_page = size_t{2} << 20;
  if (bytes >= huge_page) {
    void* block = nullptr;
    if (posix_memalign(&block, huge_page, bytes) != 0) return nullptr;
    madvise(block, bytes, MADV_HUGEPAGE);
    return block;
  }
#endif
  return std::malloc(bytes);
}

void trim_heap() {
#ifdef __GLIBC__
  // By itself glibc returns only the top of its heap, which one small block that is still in use can pin.
  malloc_trim(0);
#endif
}

void* map_pages(size_t bytes) {
  void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return pages != MAP_FAILED ? pages : nullptr;
}

void unmap_pages(void* pages, size_t bytes) noexcept { munmap(pages, bytes); }

std::set<int> affinity() {
  std::set<int> cores;
#ifdef __linux__
  if (cpu_set_t mask; sched_getaffinity(0, sizeof mask, &mask) == 0) {
    for (int core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &mask)) cores.insert(core);
    }
  }
#endif
  return cores;
}

bool request_amx_tiles() {
#if defined(__linux__) && defined(__x86_64__)
  // Linux gives them only to a process that asks, as they make each signal's frame larger.
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#else
  return false;
#endif
}

}  // namespace subgrad::detail
