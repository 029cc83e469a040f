#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/linalg/dot.hpp>

#include <algorithm>
#include <numeric>

namespace subgrad::detail::kernels::cpu {

double dot(const Array& a, const Array& b) {
  constexpr int64_t block = 8192;
  const DotLoop loop = on_active_isa([&](auto isa) { return dot_loop<isa>(a.dtype); });
  const int64_t count = a.layout->numel();
  const int64_t blocks = ceil_div(count, block);
  SmallVector<double, 16> sums(blocks, 0);
  parallel_for(blocks, block, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t at = i * block * item_size(a.dtype);
      sums[i] = loop(a.data + at, b.data + at, std::min(block, count - i * block));
    }
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace subgrad::detail::kernels::cpu
