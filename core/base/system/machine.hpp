#pragma once

// The memory and the processors that the system gives this process.

#include <cstddef>
#include <optional>
#include <set>
#include <string>

namespace subgrad::detail {

/// As `malloc`, but a large block lies on huge pages where the system has them.
void* malloc_on_huge_pages(size_t bytes);
/// Has the C library return its free memory to the system, if it does not do so by itself.
void trim_heap();

/// Pages that take memory only as they are touched, or null. Windows counts them against its page file all the same.
void* map_pages(size_t bytes);
void unmap_pages(void* pages, size_t bytes) noexcept;

/// The processors' worth of time that Linux's control groups allow this process, rounded up; nothing if there is no
/// limit. `root` holds `proc` and `sys`.
std::optional<int> cpu_quota(const std::string& root = "/");
/// The cores that this thread may run on; none if the system does not say.
std::set<int> affinity();

/// Asks for the tile registers of AMX, and returns whether this process may use them.
bool request_amx_tiles();

}  // namespace subgrad::detail
