#include <subgrad/core/kernels/cpu/conv/planar.hpp>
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
template <class T, class F>
void each_panel_vector(int64_t pitch, const Window window, const WindowTile tile, Innermost order, F f) {
  const Steps by_plane{tile.planes, window.size(), window.taps() * pitch};
  for (int64_t i = 0; i < window.rows.taps; ++i) {
    const Interval rows = window.rows.inside(i, tile.rows);
    const Steps by_row{rows.size(), window.rows.stride * window.cols.size, tile.cols.size()};
    const Steps inner = order == Innermost::rows ? by_row : by_plane;
    const Steps outer = order == Innermost::rows ? by_plane : by_row;
    for (int64_t j = 0; j < window.cols.taps; ++j) {
      each_strip<T>(tile.cols, [&](Interval strip) {
        const Tap<T> tap(window.cols, j, strip);
        const auto mask = Mask<T>::first(strip.size());
        int64_t from = window.rows.element(rows.begin, i) * window.cols.size;
        int64_t to = (i * window.cols.taps + j) * pitch + (rows.begin - tile.rows.begin) * tile.cols.size() +
                     strip.begin - tile.cols.begin;
        for (int64_t left = outer.count; left > 0; --left, from += outer.in_planes, to += outer.in_panel) {
          for (int64_t n = 0; n < inner.count; ++n) f(tap, mask, from + n * inner.in_planes, to + n * inner.in_panel);
        }
      });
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
  clear_padding_rows(panel, pitch, window, tile);
  each_panel_vector<T>(
      pitch, window, tile, Innermost::rows,
      [=](const Tap<T>& tap, Mask<T> mask, int64_t row, int64_t at) { mask.store(panel + at, tap.load(x + row)); });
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

}  // namespace

template <>
ConvLoops conv_loops<this_isa>(DType compute) {
  return visit_float(compute, []<class T>(T) { return ConvLoops{im2col<T>, col2im<T>, fill_rows<T>}; });
}

}  // namespace subgrad::detail::kernels::cpu
