#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/memory/stream.hpp>
#include <subgrad/core/kernels/cpu/memory/tile_walk.hpp>

#include <algorithm>
#include <atomic>

namespace subgrad::detail::kernels::cpu {
namespace {

/// Rows shorter than this are packed together, since a call for each would cost more than the packing.
constexpr int64_t shortest_direct_row = 32;
constexpr int64_t direct_tile_bytes = 32 << 10;

/// Small operands that need no planning, which is most of what a tiny op would otherwise cost.
bool as_one_run(const MapKernel& kernel, const Array& out, std::span<const Array> inputs, MapInput* runs) {
  const int64_t count = out.layout->numel();
  if (count * kernel.cost > parallel_grain || out.dtype != kernel.compute || !out.layout->is_contiguous()) return false;
  for (const Array& input : inputs) {
    const int64_t size = input.layout->numel();
    if (input.dtype != kernel.compute || !input.layout->is_contiguous() || (size != count && size != 1)) return false;
    *runs++ = {input.data, size != count};
  }
  return true;
}

bool has_direct_rows(const MapKernel& kernel, const TileWalk& walk, std::span<const Array> arrays) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    const bool repeated = i > 0 && walk.col_stride(i) == 0;
    if (arrays[i].dtype != kernel.compute || (walk.col_stride(i) != 1 && !repeated)) return false;
  }
  return walk.cols() >= shortest_direct_row && !walk.has_periods();
}

int64_t map_direct_rows(const MapKernel& kernel, const Tile& out, std::span<const Tile> inputs) {
  int64_t tally = 0;
  MapInput runs[max_map_inputs];
  for (int64_t row = 0; row < out.rows; ++row) {
    for (size_t i = 0; i < inputs.size(); ++i) runs[i] = {inputs[i].at(row, 0), inputs[i].col_stride == 0};
    tally += kernel.loop(out.at(row, 0), runs, out.cols);
  }
  return tally;
}

/// Likewise for a result too large for the cache. Short pieces, and inputs that are fetched ahead, keep reads and
/// writes going at once.
int64_t map_streamed_rows(const MapKernel& kernel, const Tile& out, std::span<const Tile> inputs) {
  constexpr int64_t piece_bytes = 1024;
  const int64_t size = item_size(out.dtype);
  const StreamWriter writer;
  alignas(64) std::byte piece[piece_bytes];
  int64_t tally = 0;
  MapInput runs[max_map_inputs];
  for (int64_t row = 0; row < out.rows; ++row) {
    for (int64_t col = 0, count = 0; col < out.cols; col += count) {
      const auto into_line = static_cast<int64_t>(reinterpret_cast<uintptr_t>(out.at(row, col)) % 64);
      count = std::min(out.cols - col, (piece_bytes - into_line) / size);
      for (size_t i = 0; i < inputs.size(); ++i) runs[i] = {inputs[i].at(row, col), inputs[i].col_stride == 0};
      tally += kernel.loop(piece, runs, count);
      for (size_t i = kernel.seldom_read; i < inputs.size(); ++i) {
        const auto* const ahead = static_cast<const std::byte*>(runs[i].data) + 4 * piece_bytes;
        for (int64_t line = 0; line < piece_bytes && !runs[i].repeated; line += 64)
          __builtin_prefetch(ahead + line, 0, 2);
      }
      writer.write(out.at(row, col), piece, count * size);
    }
  }
  return tally;
}

int64_t map_packed(const MapKernel& kernel, const Tile& out, std::span<const Tile> inputs, bool streamed) {
  const auto is_ready = [&](const Tile& tile) { return tile.dtype == kernel.compute && tile.is_dense(); };
  TileBuffer buffers[max_map_inputs + 1];
  MapInput runs[max_map_inputs];
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool repeated = inputs[i].is_one_value();
    const Tile tile = repeated ? inputs[i].part(0, 0, 1, 1) : inputs[i];
    runs[i] = {is_ready(tile) ? tile.data : packed(tile, kernel.compute, buffers[i]).data, repeated};
  }
  if (is_ready(out) && !streamed) return kernel.loop(out.data, runs, out.rows * out.cols);
  const Tile results = Tile::dense(buffers[max_map_inputs].bytes, kernel.compute, out.rows, out.cols);
  const int64_t tally = kernel.loop(results.data, runs, out.rows * out.cols);
  is_ready(out) ? StreamWriter().write(out, results) : transfer(out, results);
  return tally;
}

[[gnu::noinline]] int64_t map_by_tiles(const MapKernel& kernel, const Array& out, std::span<const Array> inputs) {
  Array all[TileWalk::max_arrays] = {out};
  std::ranges::copy(inputs, all + 1);
  const std::span<const Array> arrays(all, inputs.size() + 1);
  const TileWalk walk(arrays, TileWalk::Periods::accepted);
  const bool direct = has_direct_rows(kernel, walk, arrays);
  // A result that overwrites an input has been read into the cache anyway.
  const bool streamed = is_streamed(out) && std::ranges::find(inputs, out.data, &Array::data) == inputs.end();
  const auto map_rows = streamed && walk.cols() * item_size(out.dtype) >= 512 ? map_streamed_rows : map_direct_rows;
  std::atomic<int64_t> tally = 0;
  const auto body = [&](std::span<const Tile> tiles) {
    const int64_t found = direct ? map_rows(kernel, tiles[0], tiles.subspan(1))
                                 : map_packed(kernel, tiles[0], tiles.subspan(1), streamed);
    if (found != 0) tally += found;
  };
  walk.run(!direct    ? tile_elements
           : streamed ? parallel_grain
                      : direct_tile_bytes / item_size(out.dtype),
           body, kernel.cost);
  return tally;
}

}  // namespace

int64_t map(const MapKernel& kernel, const Array& out, std::span<const Array> inputs) {
  if (out.layout->numel() == 0) return 0;
  MapInput runs[max_map_inputs];
  if (as_one_run(kernel, out, inputs, runs)) return kernel.loop(out.data, runs, out.layout->numel());
  return map_by_tiles(kernel, out, inputs);
}

}  // namespace subgrad::detail::kernels::cpu
