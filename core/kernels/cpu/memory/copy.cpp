#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>
#include <subgrad/core/kernels/cpu/memory/stream.hpp>
#include <subgrad/core/kernels/cpu/memory/tile_walk.hpp>

#include <algorithm>
#include <cstring>

namespace subgrad::detail::kernels::cpu {
namespace {

void stream_tile(const Tile& to, const Tile& from) {
  if (!to.is_dense() && (to.col_stride != 1 || to.cols * item_size(to.dtype) < 128)) return transfer(to, from);
  const StreamWriter writer;
  if (from.dtype == to.dtype && (from.is_dense() || (from.has_contiguous_rows() && to.cols >= 128)))
    return writer.write(to, from);
  TileBuffer buffer;
  const int64_t cols = std::min(to.cols, tile_elements);
  for (int64_t row = 0; row < to.rows; row += tile_elements / cols) {
    const int64_t rows = std::min(tile_elements / cols, to.rows - row);
    for (int64_t col = 0; col < to.cols; col += cols) {
      const int64_t count = std::min(cols, to.cols - col);
      writer.write(to.part(row, col, rows, count), packed(from.part(row, col, rows, count), to.dtype, buffer));
    }
  }
}

}  // namespace

void copy(const Array& out, const Array& in) {
  const int64_t count = out.layout->numel();
  if (count == 0) return;
  if (count <= tile_elements && out.layout->is_contiguous() && in.layout->is_contiguous() &&
      (in.layout->numel() == count || in.layout->numel() == 1)) {
    const int64_t step = in.layout->numel() == count ? 1 : 0;
    return transfer(Tile::dense(out.data, out.dtype, 1, count), {in.data, in.dtype, 1, count, 0, step});
  }
  const Array arrays[] = {out, in};
  TileWalk(arrays, TileWalk::Periods::accepted)
      .run(out.dtype == in.dtype ? parallel_grain / 2 : tile_elements,
           [move = is_streamed(out) ? stream_tile : transfer](std::span<const Tile> tiles) {
             move(tiles[0], tiles[1]);
           });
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

}  // namespace subgrad::detail::kernels::cpu
