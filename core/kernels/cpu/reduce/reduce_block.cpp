#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce_block.hpp>

#include <algorithm>

namespace subgrad::detail::kernels::cpu {
namespace {

ReduceLoops active_reduce_loops(Fold fold, DType compute) {
  return on_active_isa([&](auto isa) { return reduce_loops<isa>(fold, compute); });
}

/// Columns too few to fill vectors, as in [n, 3] over axis 0: runs of `joined` rows are folded as one wide row.
void fold_narrow_columns(Fold fold, std::byte* totals, const Tile& x, int64_t joined) {
  const ReduceLoops loops = active_reduce_loops(fold, x.dtype);
  const int64_t width = joined * x.cols;
  const int64_t whole = x.rows / joined;
  TileBuffer wide;
  loops.start(wide.bytes, width);
  loops.down_columns(wide.bytes, x.data, whole, width, width);
  if (const int64_t left = x.rows % joined * x.cols; left > 0) {
    loops.down_columns(wide.bytes, x.at(whole * joined, 0), 1, left, left);
  }
  active_reduce_loops(fold, total_dtype(fold, x.dtype)).down_columns(totals, wide.bytes, joined, x.cols, x.cols);
}

/// `x` has contiguous rows of the compute dtype.
void fold_ready(Fold fold, Direction direction, std::byte* totals, const Tile& x) {
  constexpr int64_t joined = 16;
  const ReduceLoops loops = active_reduce_loops(fold, x.dtype);
  if (direction == Direction::along_rows) {
    loops.along_rows(totals, x.data, x.rows, x.cols, x.row_stride);
  } else if (x.cols < 32 && x.cols % 16 != 0 && x.rows >= 8 * joined && x.is_dense()) {
    fold_narrow_columns(fold, totals, x, joined);
  } else {
    loops.down_columns(totals, x.data, x.rows, x.cols, x.row_stride);
  }
}

void fold_plane(const Tile& totals, Fold fold, DType compute, Direction direction, const Tile& x) {
  if (x.dtype == compute && x.has_contiguous_rows()) return fold_ready(fold, direction, totals.data, x);
  // Down columns, several rows a tile keep the totals in registers for a while.
  const int64_t cols = std::min(x.cols, direction == Direction::along_rows ? tile_elements : tile_elements / 8);
  const int64_t rows = tile_elements / cols;
  TileBuffer buffer;
  for (int64_t row = 0; row < x.rows; row += rows) {
    for (int64_t col = 0; col < x.cols; col += cols) {
      const Tile part = x.part(row, col, std::min(rows, x.rows - row), std::min(cols, x.cols - col));
      fold_ready(fold, direction, totals.at(0, direction == Direction::along_rows ? row : col),
                 packed(part, compute, buffer));
    }
  }
}

/// Min and max of bytes, without widening them. Returns false if the rows are too short for that.
bool reduce_bytes(const Folding& how, Direction direction, const Tile& out, const Tile& x) {
  const ReduceLoops loops = on_active_isa([&](auto isa) { return byte_extreme_loops<isa>(how.fold, x.dtype); });
  TileBuffer buffer;
  if (x.cols >= shortest_byte_row) {
    (direction == Direction::along_rows ? loops.along_rows : loops.down_columns)(buffer.bytes, x.data, x.rows, x.cols,
                                                                                 x.row_stride);
    transfer(out, Tile::dense(buffer.bytes, x.dtype, 1, out.cols));
    return true;
  }
  // Narrow columns: runs of rows are folded as one wide row, and the few rows that are left go the ordinary way.
  constexpr int64_t joined = shortest_byte_row;
  if (direction == Direction::along_rows || !x.is_dense() || x.rows < 4 * joined) return false;
  const int64_t width = joined * x.cols;
  const int64_t left = x.rows % joined;
  loops.down_columns(buffer.bytes, x.data, x.rows / joined, width, width);
  std::copy_n(x.at(x.rows - left, 0), left * x.cols, buffer.bytes + width);
  reduce_block(how, direction, out, Tile::dense(buffer.bytes, x.dtype, joined + left, x.cols));
  return true;
}

}  // namespace

void reduce_block(const Folding& how, Direction direction, const Tile& out, const Tile& x, int64_t plane_stride) {
  const bool of_bytes = how.fold != Fold::sum && item_size(x.dtype) == 1 && x.has_contiguous_rows();
  if (of_bytes && out.rows == 1 && reduce_bytes(how, direction, out, x)) return;
  TileBuffer buffer;
  const Tile totals = Tile::dense(buffer.bytes, total_dtype(how.fold, how.compute), out.rows, out.cols);
  const int64_t count = out.rows * out.cols;
  const auto fold_as = [&](DType compute) {
    const ReduceLoops loops = active_reduce_loops(how.fold, compute);
    loops.start(totals.data, count);
    const bool ready = x.dtype == compute && x.has_contiguous_rows();
    if (ready && out.rows > 1 && direction == Direction::down_columns && x.rows <= small_plane_rows) {
      return loops.down_small_planes(totals.data, x.data, out.rows, plane_stride, x.rows, x.cols, x.row_stride);
    }
    Tile plane = x;
    for (int64_t row = 0; row < out.rows; ++row) {
      plane.data = x.data + row * plane_stride * item_size(x.dtype);
      fold_plane(totals.part(row, 0, 1, out.cols), how.fold, compute, direction, plane);
    }
  };
  const auto finish = [&] {
    return on_active_isa([&](auto isa) {
      return finish_totals<isa>(reinterpret_cast<double*>(totals.data), count, how.divisor,
                                out.dtype == DType::float64);
    });
  };
  fold_as(how.compute);
  if (how.fold == Fold::sum && totals.dtype == DType::float64 && !finish() && how.compute != totals.dtype) {
    // A float32 block may have overflowed on the way to a result that fits.
    fold_as(totals.dtype);
    finish();
  }
  transfer(out, totals);
}

}  // namespace subgrad::detail::kernels::cpu
