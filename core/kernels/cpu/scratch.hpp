#pragma once

#include <subgrad/core/base/memory.hpp>

#include <vector>

namespace subgrad::detail::kernels::cpu {

template <class T>
struct ScratchAllocator {
  using value_type = T;

  ScratchAllocator() = default;
  template <class U>
  ScratchAllocator(const ScratchAllocator<U>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_scratch(count * sizeof(T))); }
  void deallocate(T* block, size_t count) { deallocate_scratch(block, count * sizeof(T)); }
  bool operator==(const ScratchAllocator&) const = default;
};

/// A list that grows with a kernel's input. It counts as `Scratch` does.
template <class T>
using ScratchVector = std::vector<T, ScratchAllocator<T>>;

}  // namespace subgrad::detail::kernels::cpu
