#include <subgrad/core/base/system/machine.hpp>
#include <subgrad/core/base/system/win32.hpp>

#include <cstdlib>

namespace subgrad::detail {

// Huge pages need a privilege that few users have.
void* malloc_on_huge_pages(size_t bytes) { return std::malloc(bytes); }

void trim_heap() {}

void* map_pages(size_t bytes) { return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

void unmap_pages(void* pages, size_t /*bytes*/) noexcept { VirtualFree(pages, 0, MEM_RELEASE); }

std::set<int> affinity() { return {}; }

bool request_amx_tiles() { return false; }

}  // namespace subgrad::detail
