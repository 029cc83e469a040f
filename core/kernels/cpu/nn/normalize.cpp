#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/nn/normalize.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>

#include <algorithm>

namespace subgrad::detail::kernels::cpu {
namespace {

bool goes_by_bands(const Normalization& norm) { return norm.is_tall() && norm.dtype != DType::float64; }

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
  if (goes_by_bands(norm)) return normalize_tall(norm, y, static_cast<const float*>(bias));
  each_block(norm, [&](const NormalizeLoops& loops, int64_t /*block*/, int64_t begin, int64_t end) {
    loops.forward(norm, y, bias, begin, end);
  });
}

void normalize_backward(const Normalization& norm, void* dx, const Array& dweight, const Array& dbias,
                        const void* gradient) {
  if (goes_by_bands(norm)) {
    return normalize_tall_backward(norm, dx, reinterpret_cast<float*>(dweight.data),
                                   reinterpret_cast<float*>(dbias.data), gradient);
  }
  const int64_t parts = norm.along_inner ? ceil_div(norm.shape.size, block_size(norm)) : 1;
  const int64_t size = norm.along_inner ? norm.shape.inner : norm.shape.size;
  const Temporary terms({parts, 2, size}, norm.dtype);
  const int64_t part_bytes = norm.along_inner ? 2 * size * item_size(norm.dtype) : 0;
  each_block(norm, [&](const NormalizeLoops& loops, int64_t block, int64_t begin, int64_t end) {
    loops.backward(norm, dx, terms.array().data + block * part_bytes, gradient, begin, end);
  });
  const Layout half({parts, size}, {2 * size, 1});
  if (dweight.present()) reduce({Fold::sum, norm.dtype}, dweight, terms.array().viewed(half), only_axis(0));
  if (dbias.present()) reduce({Fold::sum, norm.dtype}, dbias, terms.array().viewed(half, size), only_axis(0));
}

}  // namespace subgrad::detail::kernels::cpu
