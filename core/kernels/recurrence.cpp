#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/dispatch.hpp>
#include <subgrad/core/kernels/recurrence.hpp>
#include <subgrad/core/kernels/tile_walk.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace subgrad::detail::kernels {
namespace {

constexpr size_t max_arrays = 4;
/// The lines in the widest vector, and the most that are taken together.
constexpr int64_t vector_lines = 8;
constexpr int64_t max_lines = 512;

/// Calls `body` on threads with bundles of neighbouring lines: a [length, lines] tile of each array. Long lines that
/// are contiguous come `long_lines` at a time. The last array gives the length.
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
  Array starts[max_arrays];
  for (size_t i = 0; i < arrays.size(); ++i) {
    starts[i] = {arrays[i].data, arrays[i].dtype, &layouts.emplace_back(arrays[i].layout->narrowed(axis, 1))};
  }
  const auto on_starts = [&](std::span<const Tile> tiles) {
    // A few short lines would be all overhead, so the bundles then run down the rows of the tile.
    const bool turned = tiles[0].cols * length < 64 && tiles[0].rows > tiles[0].cols;
    const int64_t groups = turned ? tiles[0].cols : tiles[0].rows;
    const int64_t lines = turned ? tiles[0].rows : tiles[0].cols;
    Tile bundle[max_arrays];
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

RecurrenceLoop loop_for(Recurrence kind, DType compute) {
  return on_active_isa([&](auto isa) { return recurrence_loop<isa>(kind, compute); });
}

template <class T>
T first_state(Recurrence kind) {
  if constexpr (std::is_floating_point_v<T>) {
    constexpr T infinity = std::numeric_limits<T>::infinity();
    if (kind == Recurrence::tally_min) return infinity;
    if (kind == Recurrence::tally_max || kind == Recurrence::log_sum_exp) return -infinity;
  }
  return kind == Recurrence::product ? 1 : 0;
}

/// The last tile of `bundle` takes the results.
template <class T>
void recur_bundle(Recurrence kind, std::span<const Tile> bundle) {
  const RecurrenceLoop loop = loop_for(kind, dtype_of<T>);
  const Tile& out = bundle.back();
  TileBuffer buffers[3];
  alignas(64) T states[2][max_lines];
  std::fill_n(states[0], out.cols, first_state<T>(kind));
  std::fill_n(states[1], out.cols, 0);
  for (int64_t row = 0, most = tile_elements / out.cols; row < out.rows; row += most) {
    const int64_t steps = std::min(most, out.rows - row);
    for (size_t i = 0; i + 1 < bundle.size(); ++i) {
      packed(bundle[i].part(row, 0, steps, out.cols), dtype_of<T>, buffers[i]);
    }
    loop({{buffers[0].bytes, buffers[1].bytes, buffers[2].bytes}, {states[0], states[1]}, steps, out.cols});
    transfer(out.part(row, 0, steps, out.cols), Tile::dense(buffers[0].bytes, dtype_of<T>, steps, out.cols));
  }
}

/// Scaled floats and wrapping integers can be regrouped, so lines too few to fill vectors are cut into `joined` each.
template <class T>
void multiply_bundle(const Tile& out, const Tile& x) {
  constexpr bool scaled = std::is_floating_point_v<T>;
  const RecurrenceLoop loop = loop_for(scaled ? Recurrence::scaled_product : Recurrence::product, dtype_of<T>);
  const int64_t joined = x.cols < vector_lines && x.rows > 64 ? 2 * vector_lines : 1;
  const int64_t width = joined * x.cols;
  alignas(64) T factors[tile_elements];
  alignas(64) T products[max_lines];
  alignas(64) T exponents[max_lines];
  const auto tile_of = [&](T* values, int64_t rows) {
    return Tile::dense(reinterpret_cast<std::byte*>(values), dtype_of<T>, rows, x.cols);
  };
  std::fill_n(products, width, 1);
  std::fill_n(exponents, width, 0);
  for (int64_t row = 0, most = tile_elements / width * joined; row < x.rows; row += most) {
    const int64_t rows = std::min(most, x.rows - row);
    const int64_t steps = ceil_div(rows, joined);
    transfer(tile_of(factors, rows), x.part(row, 0, rows, x.cols));
    std::fill(factors + rows * x.cols, factors + steps * width, 1);
    loop({{factors}, {products, exponents}, steps, width});
  }
  if (joined > 1) {
    for (int64_t i = x.cols; i < width; ++i) exponents[i % x.cols] += exponents[i];
    loop({{products + x.cols}, {products, exponents}, joined - 1, x.cols});
  }
  if constexpr (scaled) {
    for (int64_t i = 0; i < x.cols; ++i) {
      products[i] = std::ldexp(products[i], static_cast<int>(std::clamp(exponents[i], -4096.0, 4096.0)));
    }
  }
  transfer(out.part(0, 0, 1, x.cols), tile_of(products, 1));
}

}  // namespace

void recur(Recurrence kind, const Array& out, std::span<const Array> inputs, size_t axis, bool reverse) {
  if (out.layout->numel() == 0) return;
  Array arrays[max_arrays];
  *std::ranges::copy(inputs, arrays).out = out;
  const auto run = is_floating(out.dtype) ? recur_bundle<double> : recur_bundle<int64_t>;
  for_each_bundle({arrays, inputs.size() + 1}, axis, reverse, vector_lines,
                  [&](std::span<const Tile> bundle) { run(kind, bundle); });
}

void multiply_along(const Array& out, const Array& x, size_t axis) {
  const Array arrays[] = {out, x};
  const auto run = is_floating(out.dtype) ? multiply_bundle<double> : multiply_bundle<int64_t>;
  for_each_bundle(arrays, axis, false, 1, [&](std::span<const Tile> bundle) { run(bundle[0], bundle[1]); });
}

}  // namespace subgrad::detail::kernels
