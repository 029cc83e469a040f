#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/nn/normalize.hpp>

#include <algorithm>

namespace subgrad::detail::kernels {
namespace {

/// How many groups a thread takes at a time.
int64_t block_size(const Normalization& norm) {
  // Rows add into their part's terms, so a block is short enough for that sum to be accurate.
  if (norm.along_inner) return std::clamp<int64_t>(norm.shape.size / 16, 4, 128);
  // Groups that lie side by side fill the lanes of a vector.
  return norm.shape.inner == 1 ? 16 : 1;
}

/// Calls `f(loops, block, begin, end)` on threads.
template <class F>
void each_block(const Normalization& norm, F f) {
  const NormalizeLoops loops = on_active_isa([&](auto isa) { return normalize_loops<isa>(norm.dtype); });
  const int64_t size = block_size(norm);
  const int64_t cost = size * (2 * norm.shape.outer * norm.shape.inner + 64);
  parallel_for(ceil_div(norm.shape.size, size), cost, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      f(loops, block, block * size, std::min(norm.shape.size, (block + 1) * size));
    }
  });
}

}  // namespace

void normalize(const Normalization& norm, void* y, const void* bias) {
  each_block(norm, [&](const NormalizeLoops& loops, int64_t /*block*/, int64_t begin, int64_t end) {
    loops.forward(norm, y, bias, begin, end);
  });
}

int64_t normalization_parts(const Normalization& norm) {
  return norm.along_inner ? ceil_div(norm.shape.size, block_size(norm)) : 1;
}

void normalize_backward(const Normalization& norm, void* dx, void* terms, const void* gradient) {
  const int64_t part_bytes = norm.along_inner ? 2 * norm.shape.inner * item_size(norm.dtype) : 0;
  each_block(norm, [&](const NormalizeLoops& loops, int64_t block, int64_t begin, int64_t end) {
    loops.backward(norm, dx, static_cast<std::byte*>(terms) + block * part_bytes, gradient, begin, end);
  });
}

}  // namespace subgrad::detail::kernels
