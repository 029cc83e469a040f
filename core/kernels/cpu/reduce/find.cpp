#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>
#include <subgrad/core/kernels/cpu/reduce/find.hpp>

#include <algorithm>

namespace subgrad::detail::kernels::cpu {

void find_extremes(const Array& out, const Array& x, const Array& extremes, size_t axis) {
  if (out.layout->numel() == 0) return;
  const AroundAxis dims = around_axis(x.layout->shape(), axis);
  const FindLoop find = on_active_isa([&](auto isa) { return find_loop<isa>(x.dtype); });
  const int64_t size = item_size(x.dtype);
  constexpr int64_t strip = 1024;
  const int64_t strips = ceil_div(dims.inner, strip);
  parallel_for(dims.outer * strips, dims.size * std::min(dims.inner, strip), [&](int64_t begin, int64_t end) {
    const int64_t planes = strips == 1 ? end - begin : 1;
    for (int64_t index = begin; index < end; index += planes) {
      const int64_t plane = index / strips;
      const int64_t col = index % strips * strip;
      const int64_t result = plane * dims.inner + col;
      find(reinterpret_cast<int64_t*>(out.data) + result, x.data + (plane * dims.size * dims.inner + col) * size,
           extremes.data + result * size, planes, dims.size, std::min(dims.inner - col, strip), dims.inner);
    }
  });
}

void place_at(const Array& out, const Array& values, const Array& indices, size_t axis) {
  fill(out, 0);
  const AroundAxis dims = around_axis(out.layout->shape(), axis);
  const auto* const index = reinterpret_cast<const int64_t*>(indices.data);
  visit_dtype(out.dtype, [&]<class T>(T) {
    parallel_for(dims.outer, 4 * dims.inner, [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin, i = begin * dims.inner; plane < end; ++plane) {
        T* const first = reinterpret_cast<T*>(out.data) + plane * dims.size * dims.inner;
        for (int64_t col = 0; col < dims.inner; ++col, ++i)
          first[index[i] * dims.inner + col] = reinterpret_cast<const T*>(values.data)[i];
      }
    });
  });
}

}  // namespace subgrad::detail::kernels::cpu
