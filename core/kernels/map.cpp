#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/map.hpp>
#include <subgrad/core/kernels/tile_walk.hpp>

#include <algorithm>
#include <atomic>

namespace subgrad::detail::kernels {
namespace {

/// Rows shorter than this are packed together, since a call for each would cost more than the packing.
constexpr int64_t shortest_direct_row = 32;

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
  return walk.cols() >= shortest_direct_row;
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

int64_t map_packed(const MapKernel& kernel, const Tile& out, std::span<const Tile> inputs) {
  const auto is_ready = [&](const Tile& tile) { return tile.dtype == kernel.compute && tile.is_dense(); };
  TileBuffer buffers[max_map_inputs + 1];
  MapInput runs[max_map_inputs];
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool repeated = inputs[i].is_one_value();
    const Tile tile = repeated ? inputs[i].part(0, 0, 1, 1) : inputs[i];
    runs[i] = {is_ready(tile) ? tile.data : packed(tile, kernel.compute, buffers[i]).data, repeated};
  }
  if (is_ready(out)) return kernel.loop(out.data, runs, out.rows * out.cols);
  const Tile results = Tile::dense(buffers[max_map_inputs].bytes, kernel.compute, out.rows, out.cols);
  const int64_t tally = kernel.loop(results.data, runs, out.rows * out.cols);
  transfer(out, results);
  return tally;
}

int64_t map_by_tiles(const MapKernel& kernel, const Array& out, std::span<const Array> inputs) {
  Array all[TileWalk::max_arrays] = {out};
  std::ranges::copy(inputs, all + 1);
  const std::span<const Array> arrays(all, inputs.size() + 1);
  const TileWalk walk(arrays);
  const bool direct = has_direct_rows(kernel, walk, arrays);
  std::atomic<int64_t> tally = 0;
  const auto body = [&](std::span<const Tile> tiles) {
    const int64_t found = (direct ? map_direct_rows : map_packed)(kernel, tiles[0], tiles.subspan(1));
    if (found != 0) tally += found;
  };
  walk.run(direct ? 4 * tile_elements : tile_elements, body, kernel.cost);
  return tally;
}

}  // namespace

int64_t map(const MapKernel& kernel, const Array& out, std::span<const Array> inputs) {
  if (out.layout->numel() == 0) return 0;
  MapInput runs[max_map_inputs];
  if (as_one_run(kernel, out, inputs, runs)) return kernel.loop(out.data, runs, out.layout->numel());
  return map_by_tiles(kernel, out, inputs);
}

}  // namespace subgrad::detail::kernels
