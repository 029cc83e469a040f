#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/copy.hpp>
#include <subgrad/core/kernels/tile_walk.hpp>

#include <cstring>

namespace subgrad::detail::kernels {

void copy(const Array& out, const Array& in) {
  const int64_t count = out.layout->numel();
  if (count == 0) return;
  if (count <= tile_elements && out.layout->is_contiguous() && in.layout->is_contiguous() &&
      (in.layout->numel() == count || in.layout->numel() == 1)) {
    const int64_t step = in.layout->numel() == count ? 1 : 0;
    return transfer(Tile::dense(out.data, out.dtype, 1, count), {in.data, in.dtype, 1, count, 0, step});
  }
  const Array arrays[] = {out, in};
  TileWalk(arrays).run(out.dtype == in.dtype ? parallel_grain / 2 : tile_elements,
                       [](std::span<const Tile> tiles) { transfer(tiles[0], tiles[1]); });
}

void fill(const Array& out, Scalar value) {
  alignas(8) std::byte element[8];
  std::byte* const target = out.layout->numel() == 1 ? out.data : element;
  visit_dtype(out.dtype, [&]<class T>(T) {
    const T converted = value.as<T>();
    std::memcpy(target, &converted, sizeof(T));
  });
  if (target == out.data) return;
  const Layout scalar(Shape{});
  copy(out, {element, out.dtype, &scalar});
}

}  // namespace subgrad::detail::kernels
