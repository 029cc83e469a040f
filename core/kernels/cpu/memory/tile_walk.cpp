#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/memory/tile_walk.hpp>

#include <algorithm>

namespace subgrad::detail::kernels::cpu {

struct TileWalk::Grid {
  int64_t tile_rows;
  int64_t tile_cols;
  int64_t down;
  int64_t across;
  int64_t tiles;
};

TileWalk::TileWalk(std::span<const Array> arrays, Periods periods) : arrays_(arrays) {
  merge_axes();
  if (outer_.empty()) return;
  cols_ = outer_.back();
  outer_.pop_back();
  if (periods == Periods::accepted && outer_.size() >= 2) join_small_planes();
  if (!outer_.empty()) rows_ = take_row_axis();
}

void TileWalk::merge_axes() {
  const Shape& shape = arrays_[0].layout->shape();
  // The walk follows the memory of the first array.
  constexpr size_t channels_last_order[] = {0, 2, 3, 1};
  for (size_t place = 0; place < shape.size(); ++place) {
    const size_t position = arrays_[0].layout->is_channels_last() ? channels_last_order[place] : place;
    if (shape[position] == 1) continue;
    Axis axis{shape[position]};
    bool merges = !outer_.empty();
    for (size_t i = 0; i < arrays_.size(); ++i) {
      const Layout& layout = *arrays_[i].layout;
      const size_t lead = shape.size() - layout.rank();
      if (position >= lead && layout.shape()[position - lead] != 1) axis.strides[i] = layout.strides()[position - lead];
      merges = merges && outer_.back().strides[i] == axis.strides[i] * axis.size;
    }
    if (merges) {
      axis.size *= outer_.back().size;
      outer_.pop_back();
    }
    outer_.push_back(axis);
  }
}

void TileWalk::join_small_planes() {
  const Axis& middle = outer_.back();
  if (cols_.size >= 32 || middle.size * cols_.size > tile_elements / 2) return;
  std::array<int64_t, max_arrays> periods{};
  for (size_t i = 0; i < arrays_.size(); ++i) {
    if (middle.strides[i] == cols_.strides[i] * cols_.size && std::abs(cols_.strides[i]) <= 1) continue;
    if (i == 0 || middle.strides[i] != 0 || cols_.strides[i] != 1) return;
    periods[i] = cols_.size;
  }
  periods_ = periods;
  cols_.size *= middle.size;
  outer_.pop_back();
}

TileWalk::Axis TileWalk::take_row_axis() {
  size_t chosen = outer_.size() - 1;
  // Tiles of a few elements would be all overhead, so a short last pair of axes gives way to the longest axis.
  if (outer_.back().size * cols_.size < 64) {
    chosen = std::ranges::max_element(outer_, {}, &Axis::size) - outer_.begin();
  } else {
    // An array that is transposed against the output uses whole cache lines only if its fast axis is in the tile.
    for (size_t i = 0; i < arrays_.size(); ++i) {
      for (size_t axis = 0; axis < outer_.size() && std::abs(cols_.strides[i]) > 1; ++axis) {
        if (outer_[axis].strides[i] != 1 || outer_[axis].size < 8) continue;
        chosen = axis;
        transposed_ = true;
      }
    }
  }
  const Axis axis = outer_[chosen];
  outer_.erase_at(chosen);
  return axis;
}

TileWalk::Grid TileWalk::grid(int64_t limit) const {
  Grid grid{};
  grid.tile_cols = std::min(cols_.size, transposed_ ? 32 : limit);
  grid.tile_rows = std::min(rows_.size, (transposed_ ? tile_elements : limit) / grid.tile_cols);
  grid.down = ceil_div(rows_.size, grid.tile_rows);
  grid.across = ceil_div(cols_.size, grid.tile_cols);
  grid.tiles = grid.down * grid.across;
  for (const Axis& axis : outer_) grid.tiles *= axis.size;
  return grid;
}

void TileWalk::run_range(const Grid& grid, int64_t begin, int64_t end, Body body) const {
  std::array<Tile, max_arrays> tiles;
  for (int64_t index = begin; index < end; ++index) {
    const int64_t col = index % grid.across * grid.tile_cols;
    const int64_t row = index / grid.across % grid.down * grid.tile_rows;
    std::array<int64_t, max_arrays> offsets{};
    int64_t rest = index / grid.across / grid.down;
    for (size_t axis = outer_.size(); axis-- > 0; rest /= outer_[axis].size) {
      for (size_t i = 0; i < arrays_.size(); ++i) offsets[i] += rest % outer_[axis].size * outer_[axis].strides[i];
    }
    for (size_t i = 0; i < arrays_.size(); ++i) {
      const Array& array = arrays_[i];
      const Tile plane{array.data + offsets[i] * item_size(array.dtype),
                       array.dtype,
                       rows_.size,
                       cols_.size,
                       rows_.strides[i],
                       cols_.strides[i],
                       periods_[i]};
      tiles[i] =
          plane.part(row, col, std::min(grid.tile_rows, plane.rows - row), std::min(grid.tile_cols, plane.cols - col));
    }
    body({tiles.data(), arrays_.size()});
  }
}

void TileWalk::run(int64_t limit, Body body, int64_t cost) const {
  const Grid tiles = grid(limit);
  parallel_for(tiles.tiles, tiles.tile_rows * tiles.tile_cols * cost,
               [&](int64_t begin, int64_t end) { run_range(tiles, begin, end, body); });
}

void TileWalk::run_in_order(int64_t limit, Body body) const {
  const Grid tiles = grid(limit);
  spend_work(tiles.tiles, tiles.tile_rows * tiles.tile_cols);
  run_range(tiles, 0, tiles.tiles, body);
}

}  // namespace subgrad::detail::kernels::cpu
