#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/memory/spread.hpp>
#include <subgrad/core/kernels/cpu/memory/tile.hpp>
#include <subgrad/core/kernels/cpu/memory/transpose.hpp>

#include <algorithm>
#include <cstring>

namespace subgrad::detail::kernels::cpu {
namespace {

/// Below this many elements, a call for each row costs more than the row.
constexpr int64_t short_row = 8;

/// An element of any dtype of this size.
template <class Bits>
struct Opaque {
  using Type [[gnu::may_alias]] = Bits;
};

/// Repeats the first `done` bytes up to `total`. Each step doubles them, and memcpy has the processor's widest stores.
void repeat_bytes(void* data, int64_t done, int64_t total) {
  for (; done < total; done *= 2) std::memcpy(static_cast<std::byte*>(data) + done, data, std::min(done, total - done));
}

template <class Bits>
void move_elements(Tile to, Tile from) {
  auto* out = reinterpret_cast<typename Opaque<Bits>::Type*>(to.data);
  const auto* in = reinterpret_cast<const typename Opaque<Bits>::Type*>(from.data);
  if (to.cols < short_row && to.rows > to.cols) {
    for (Tile* tile : {&to, &from}) {
      std::swap(tile->rows, tile->cols);
      std::swap(tile->row_stride, tile->col_stride);
    }
  }
  // Copies, since a store of bytes could change anything whose address has been taken.
  const auto [to_data, to_dtype, rows, cols, to_row, to_col, to_period] = to;
  const int64_t from_row = from.row_stride;
  const int64_t from_col = from.col_stride;
  for (int64_t row = 0; row < rows; ++row) {
    auto* target = out + row * to_row;
    const auto* source = in + row * from_row;
    if (to_col == 1 && from_col == 1) {
      std::memcpy(target, source, cols * sizeof(Bits));
    } else if (to_col == 1 && from_col == 0) {
      const Bits value = *source;
      const int64_t first = std::min<int64_t>(cols, 1024 / sizeof(Bits));
      for (int64_t col = 0; col < first; ++col) target[col] = value;
      repeat_bytes(target, first * sizeof(Bits), cols * sizeof(Bits));
    } else {
      for (int64_t col = 0; col < cols; ++col) target[col * to_col] = source[col * from_col];
    }
  }
}

bool is_transposition(const Tile& to, const Tile& from) {
  return to.col_stride == 1 && from.row_stride == 1 && from.col_stride > 1 && std::min(to.rows, to.cols) >= short_row;
}

void move_tile(const Tile& to, const Tile& from) {
  const int64_t size = item_size(to.dtype);
  if (to.is_dense() && from.is_dense()) {
    std::memcpy(to.data, from.data, to.rows * to.cols * size);
  } else if (size >= 4 && to.is_dense() && (from.col_stride == 0 || from.period != 0)) {
    const Spread spread{size, to.data, from.data, from.row_stride, to.rows, to.cols, std::max<int64_t>(from.period, 1)};
    on_active_isa([&](auto isa) { spread_on<isa>(spread); });
  } else if (from.period != 0) {
    const Tile once{from.data, from.dtype, from.rows, from.period, from.row_stride, 1};
    for (int64_t col = 0; col < to.cols; col += from.period) move_tile(to.part(0, col, to.rows, from.period), once);
  } else if (to.is_dense() && from.row_stride == 0 && to.rows > 1) {
    move_tile(to.part(0, 0, 1, to.cols), from.part(0, 0, 1, to.cols));
    // One row repeated, as in [n, 3] + [3].
    repeat_bytes(to.data, to.cols * size, to.rows * to.cols * size);
  } else if (size >= 4 && is_transposition(to, from)) {
    transpose({size, to.data, to.row_stride, from.data, from.col_stride, to.cols, to.rows});
  } else if (size == 1) {
    move_elements<uint8_t>(to, from);
  } else if (size == 2) {
    move_elements<uint16_t>(to, from);
  } else if (size == 4) {
    move_elements<uint32_t>(to, from);
  } else {
    move_elements<uint64_t>(to, from);
  }
}

void convert_tile(const Tile& to, const Tile& from) {
  const Converter convert(to.dtype, from.dtype);
  if (to.is_dense() && from.is_dense()) return convert(to.data, from.data, to.rows * to.cols);
  if (to.has_contiguous_rows() && from.has_contiguous_rows() && to.cols >= 4 * short_row) {
    for (int64_t row = 0; row < to.rows; ++row) convert(to.at(row, 0), from.at(row, 0), to.cols);
    return;
  }
  TileBuffer buffer;
  transfer(to, packed(from, from.is_dense() ? to.dtype : from.dtype, buffer));
}

}  // namespace

void transpose(const Transposition& t) {
  on_active_isa([&](auto isa) { transpose_on<isa>(t); });
}

Converter::Converter(DType to, DType from)
    : loop_(to == from ? nullptr : on_active_isa([&](auto isa) { return convert_loop<isa>(to, from); })),
      item_bytes_(item_size(to)) {}

void Converter::operator()(void* to, const void* from, int64_t count) const {
  loop_ != nullptr ? loop_(to, from, count) : void(std::memcpy(to, from, count * item_bytes_));
}

void transfer(const Tile& to, const Tile& from) {
  to.dtype == from.dtype ? move_tile(to, from) : convert_tile(to, from);
}

}  // namespace subgrad::detail::kernels::cpu
