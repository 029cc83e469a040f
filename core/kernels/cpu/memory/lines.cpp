#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/memory/lines.hpp>

#include <algorithm>
#include <vector>

namespace subgrad::detail::kernels::cpu {
namespace {

void move_lines(const Tile& dense, const Tile& lines, bool writes) {
  if (dense.dtype == DType::float64 && is_floating(lines.dtype) && item_size(lines.dtype) >= 4 &&
      std::abs(lines.row_stride) == 1) {
    return on_active_isa([&](auto isa) { return line_loop<isa>(lines.dtype, writes); })(dense, lines);
  }
  writes ? transfer(lines, dense) : transfer(dense, lines);
}

}  // namespace

void for_each_bundle(std::span<const Array> arrays, size_t axis, bool reverse, int64_t long_lines,
                     TileWalk::Body body) {
  const Layout& whole = *arrays.back().layout;
  const int64_t length = whole.shape()[axis];
  const int64_t short_lines = std::min(tile_elements / length / vector_lines * vector_lines, max_lines);
  const int64_t width = std::abs(whole.strides()[axis]) == 1
                            ? std::max(short_lines, long_lines)
                            : std::clamp<int64_t>(whole.numel() / length / 256 * 64, 64, max_lines);

  std::vector<Layout> layouts;
  layouts.reserve(arrays.size());
  Array starts[TileWalk::max_arrays];
  for (size_t i = 0; i < arrays.size(); ++i) {
    starts[i] = {arrays[i].data, arrays[i].dtype, &layouts.emplace_back(arrays[i].layout->narrowed(axis, 1))};
  }
  const auto on_starts = [&](std::span<const Tile> tiles) {
    // A few short lines would be all overhead, so the bundles then run down the rows of the tile.
    const bool turned = tiles[0].cols * length < 64 && tiles[0].rows > tiles[0].cols;
    const int64_t groups = turned ? tiles[0].cols : tiles[0].rows;
    const int64_t lines = turned ? tiles[0].rows : tiles[0].cols;
    Tile bundle[TileWalk::max_arrays];
    for (int64_t group = 0; group < groups; ++group) {
      for (int64_t line = 0; line < lines; line += width) {
        for (size_t i = 0; i < tiles.size(); ++i) {
          const int64_t step = arrays[i].layout->strides()[axis];
          std::byte* const first = turned ? tiles[i].at(line, group) : tiles[i].at(group, line);
          bundle[i] = {first + (reverse ? (length - 1) * step * item_size(tiles[i].dtype) : 0),
                       tiles[i].dtype,
                       length,
                       std::min(width, lines - line),
                       reverse ? -step : step,
                       turned ? tiles[i].row_stride : tiles[i].col_stride};
        }
        body({bundle, tiles.size()});
      }
    }
  };
  TileWalk({starts, arrays.size()}).run(width, on_starts, 4 * length);
}

void read_lines(const Tile& dense, const Tile& lines) { move_lines(dense, lines, false); }

void write_lines(const Tile& lines, const Tile& dense) { move_lines(dense, lines, true); }

}  // namespace subgrad::detail::kernels::cpu
