#pragma once

#include <subgrad/core/base/dtype.hpp>
#include <subgrad/core/base/isa.hpp>

#include <cstddef>
#include <cstdint>

namespace subgrad::detail::kernels::cpu {

/// A strided rectangle of elements. The vector loops take only contiguous rows of the four compute dtypes; any other
/// layout or dtype reaches them a tile at a time, through a buffer that stays in the first-level cache.
struct Tile {
  std::byte* data;
  DType dtype;
  int64_t rows;
  int64_t cols;
  int64_t row_stride;
  int64_t col_stride;
  /// If not 0, each row repeats its first `period` elements, which are contiguous. Such a tile is only read.
  int64_t period = 0;

  static Tile dense(std::byte* data, DType dtype, int64_t rows, int64_t cols) {
    return {data, dtype, rows, cols, cols, 1};
  }

  std::byte* at(int64_t row, int64_t col) const {
    return data + (row * row_stride + col * col_stride) * item_size(dtype);
  }
  Tile part(int64_t row, int64_t col, int64_t part_rows, int64_t part_cols) const {
    return {at(row, col), dtype, part_rows, part_cols, row_stride, col_stride, period};
  }
  bool has_contiguous_rows() const { return period == 0 && (col_stride == 1 || cols == 1); }
  bool is_dense() const { return has_contiguous_rows() && (row_stride == cols || rows == 1); }
  bool is_one_value() const { return (col_stride == 0 || cols == 1) && (row_stride == 0 || rows == 1); }
};

inline constexpr int64_t tile_elements = 2048;

/// Room for a tile of any dtype, and for one more vector of floats widened to float64.
struct TileBuffer {
  alignas(64) std::byte bytes[tile_elements * 8 + 128];
};

/// Copies `from` to `to`, converting its dtype. With different dtypes, they hold at most `tile_elements`.
void transfer(const Tile& to, const Tile& from);

/// A dense copy of `tile` as `dtype` in `buffer`.
inline Tile packed(const Tile& tile, DType dtype, TileBuffer& buffer) {
  const Tile copy = Tile::dense(buffer.bytes, dtype, tile.rows, tile.cols);
  transfer(copy, tile);
  return copy;
}

using ConvertLoop = void (*)(void* to, const void* from, int64_t count);
template <Isa>
ConvertLoop convert_loop(DType to, DType from);

/// Copies runs of contiguous elements from one dtype to another, or to the same.
class Converter {
 public:
  Converter(DType to, DType from);
  void operator()(void* to, const void* from, int64_t count) const;

 private:
  ConvertLoop loop_;
  int64_t item_bytes_;
};

}  // namespace subgrad::detail::kernels::cpu
