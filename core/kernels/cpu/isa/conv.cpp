#include <subgrad/core/kernels/cpu/conv/planar.hpp>
#include <subgrad/core/kernels/cpu/conv/strips.hpp>
#include <subgrad/core/kernels/cpu/isa/tap.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// A loop that steps through the planes and the panel together.
struct Steps {
  int64_t count;
  int64_t in_planes;
  int64_t in_panel;
};

enum class Innermost : uint8_t { rows, planes };

/// Calls `f(tap, mask, row in the planes, place in the panel)` for each vector of the panel whose row is not padding.
/// The last vector of each row comes first.
template <class T, class F>
void each_panel_vector(int64_t pitch, const Window window, const WindowTile tile, Innermost order, F f) {
  const Steps by_plane{tile.planes, window.size(), window.taps() * pitch};
  for (int64_t i = 0; i < window.rows.taps; ++i) {
    const Interval rows = window.rows.inside(i, tile.rows);
    const Steps by_row{rows.size(), window.rows.stride * window.cols.size, tile.cols.size()};
    const Steps inner = order == Innermost::rows ? by_row : by_plane;
    const Steps outer = order == Innermost::rows ? by_plane : by_row;
    for (int64_t j = 0; j < window.cols.taps; ++j) {
      for (int64_t col = tile.cols.begin + (tile.cols.size() - 1) / lanes<T> * lanes<T>; col >= tile.cols.begin;
           col -= lanes<T>) {
        const Interval strip{col, least(col + lanes<T>, tile.cols.end)};
        const Tap<T> tap(window.cols, j, strip);
        const auto mask = Mask<T>::first(strip.size());
        int64_t from = window.rows.element(rows.begin, i) * window.cols.size;
        int64_t to = (i * window.cols.taps + j) * pitch + (rows.begin - tile.rows.begin) * tile.cols.size() +
                     strip.begin - tile.cols.begin;
        for (int64_t left = outer.count; left > 0; --left, from += outer.in_planes, to += outer.in_panel) {
          for (int64_t n = 0; n < inner.count; ++n) f(tap, mask, from + n * inner.in_planes, to + n * inner.in_panel);
        }
      }
    }
  }
}

template <class T>
void fill(T* out, int64_t count, T value) {
  each_vector<T>(count, [&](int64_t at, Mask<T> mask) { mask.store(out + at, Batch<T>(value)); });
}

template <class T>
void clear_padding_rows(T* panel, int64_t pitch, const Window& window, const WindowTile& tile) {
  for (int64_t i = 0; i < window.rows.taps; ++i) {
    const Interval rows = window.rows.inside(i, tile.rows);
    if (rows.size() == tile.rows.size()) continue;
    const int64_t before = (rows.begin - tile.rows.begin) * tile.cols.size();
    const int64_t after = (tile.rows.end - rows.end) * tile.cols.size();
    for (int64_t plane = 0; plane < tile.planes; ++plane) {
      for (int64_t j = 0; j < window.cols.taps; ++j) {
        T* const out = panel + (plane * window.taps() + i * window.cols.taps + j) * pitch;
        fill(out, before, T{0});
        fill(out + before + rows.size() * tile.cols.size(), after, T{0});
      }
    }
  }
}

template <class T>
[[gnu::flatten]] void im2col(void* destination, int64_t pitch, const void* source, const Window& window,
                             const WindowTile& tile) {
  auto* const panel = static_cast<T*>(destination);
  const auto* const x = static_cast<const T*>(source);
  // Some processors take dozens of cycles to store part of a vector. So a row's last one spills into the next row,
  // which is written after it.
  each_panel_vector<T>(
      pitch, window, tile, Innermost::rows,
      [=](const Tap<T>& tap, Mask<T> /*mask*/, int64_t row, int64_t at) { store(panel + at, tap.load(x + row)); });
  clear_padding_rows(panel, pitch, window, tile);
}

template <class T>
[[gnu::flatten]] void col2im(void* destination, const void* source, int64_t pitch, const Window& window,
                             const WindowTile& tile) {
  auto* const x = static_cast<T*>(destination);
  const auto* const panel = static_cast<const T*>(source);
  // Along rows, each load would stall on the store just made to the end of the row before.
  each_panel_vector<T>(
      pitch, window, tile, Innermost::planes,
      [=](const Tap<T>& tap, Mask<T> mask, int64_t row, int64_t at) { tap.add(x + row, mask.load(panel + at)); });
}

template <class T>
void fill_rows(void* out, int64_t pitch, const void* values, int64_t rows, int64_t cols) {
  for (int64_t row = 0; row < rows; ++row) {
    fill(static_cast<T*>(out) + row * pitch, cols, static_cast<const T*>(values)[row]);
  }
}

/// Moves `Size` bytes at a time, or fewer if a row is shorter. The last move overlaps the one before.
template <int64_t Size>
void copy_in_moves(const RowCopy copy) {
  if constexpr (Size > 2) {
    if (copy.bytes < Size) return copy_in_moves<Size / 2>(copy);
  }
  const auto move = [](std::byte* to, const std::byte* from) {
    Raw<char, Size> bytes;
    std::memcpy(&bytes, from, Size);
    std::memcpy(to, &bytes, Size);
  };
  const int64_t last = copy.bytes - Size;
  for (int64_t row = 0; row < copy.rows; ++row) {
    std::byte* const to = copy.to + row * copy.to_pitch;
    const std::byte* const from = copy.from + row * copy.from_pitch;
    for (int64_t at = 0; at < last; at += Size) move(to + at, from + at);
    move(to + last, from + last);
  }
}

}  // namespace

template <>
void copy_rows<this_isa>(const RowCopy& copy) {
  copy_in_moves<4 * lanes<float>>(copy);
}

template <>
ConvLoops conv_loops<this_isa>(DType compute) {
  return visit_float(compute, []<class T>(T) { return ConvLoops{im2col<T>, col2im<T>, fill_rows<T>}; });
}

}  // namespace subgrad::detail::kernels::cpu
