#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>
#include <subgrad/core/kernels/cpu/nn/pool.hpp>

#include <algorithm>
#include <cstring>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The loops go down strips of columns, so a tile must stay in the nearest cache.
constexpr int64_t tile_elements = 4096;

int64_t cost_of(const Window& window, int64_t results) {
  const int64_t taps = std::min(window.rows.taps, window.rows.size) * std::min(window.cols.taps, window.cols.size);
  return 2 * results * std::min(taps, INT64_MAX / (2 * results));
}

/// Cuts the work into tiles: stacks of small planes, or bands of rows of a large one.
class Tiling {
 public:
  Tiling(const Window& window, const Array& pooled)
      : window_(window),
        planes_(pooled.layout->numel() / window.positions()),
        stack_(std::max<int64_t>(1, tile_elements / window.size())),
        band_(std::max<int64_t>(4, tile_elements / window.cols.size / window.rows.stride)) {}

  int64_t stacks() const { return ceil_div(planes_, stack_); }
  int64_t bands() const { return ceil_div(window_.rows.positions, band_); }
  Interval planes(int64_t stack) const { return piece(stack, stack_, planes_); }
  int64_t stack_cost() const { return cost_of(window_, stack_ * window_.positions()); }

  PoolTask narrowed(PoolTask task, int64_t stack, int64_t band) const {
    task.first = planes(stack).begin;
    task.tile = {planes(stack).size(), piece(band, band_, window_.rows.positions), {0, window_.cols.positions}};
    return task;
  }

 private:
  const Window& window_;
  int64_t planes_;
  int64_t stack_;
  int64_t band_;
};

PoolLoops active_pool_loops(DType compute) {
  return on_active_isa([&](auto isa) { return pool_loops<isa>(compute); });
}

/// For channels-last images. A task takes `rows` of the positions of one image, on `width` of its channels.
void run_on_pixels(void (*loop)(const PoolTask&), const PoolTask& whole, const Shape& shape, int64_t rows,
                   int64_t width) {
  const Window& window = whole.window;
  const int64_t bands = ceil_div(window.rows.positions, rows);
  const int64_t strips = ceil_div(shape[1], width);
  parallel_for(shape[0] * bands * strips, cost_of(window, rows * window.cols.positions * width),
               [&](int64_t begin, int64_t end) {
                 PoolTask task = whole;
                 task.channels = shape[1];
                 for (int64_t index = begin; index < end; ++index) {
                   task.first = index / strips / bands;
                   task.tile.rows = piece(index / strips % bands, rows, window.rows.positions);
                   task.own_channels = piece(index % strips, width, shape[1]);
                   loop(task);
                 }
               });
}

void run_to_pooled(void (*loop)(const PoolTask&), const PoolTask& task, const Array& pooled) {
  if (pooled.layout->is_channels_last()) return run_on_pixels(loop, task, pooled.shape(), 1, pooled.shape()[1]);
  const Tiling tiling(task.window, pooled);
  const int64_t bands = tiling.bands();
  parallel_for(tiling.stacks() * bands, tiling.stack_cost() / bands, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) loop(tiling.narrowed(task, index / bands, index % bands));
  });
}

}  // namespace

void pool_max(const Window& window, const Array& pooled, const Array& planes) {
  run_to_pooled(active_pool_loops(pooled.dtype).max, {window, {}, pooled.data, planes.data}, pooled);
}

void pool_collect(const Window& window, const WindowWeights& shares, const Array& pooled, const Array& planes) {
  run_to_pooled(active_pool_loops(pooled.dtype).collect, {window, shares, pooled.data, planes.data}, pooled);
}

void pool_spread(const Window& window, const WindowWeights& shares, const Array& planes, const Array& pooled) {
  const Tiling tiling(window, pooled);
  const auto loop = active_pool_loops(pooled.dtype).spread;
  const PoolTask task{window, shares, planes.data, pooled.data};
  if (planes.layout->is_channels_last()) {
    fill(planes, 0);
    const int64_t strips = ceil_div(num_threads(), planes.shape()[0]);
    return run_on_pixels(loop, task, planes.shape(), window.rows.positions,
                         round_up(ceil_div(planes.shape()[1], strips), 16));
  }
  const int64_t plane_bytes = window.size() * item_size(planes.dtype);
  // The bands of a plane may overlap, so one thread takes them all.
  parallel_for(tiling.stacks(), tiling.stack_cost(), [&](int64_t begin, int64_t end) {
    for (int64_t stack = begin; stack < end; ++stack) {
      const Interval range = tiling.planes(stack);
      std::memset(planes.data + range.begin * plane_bytes, 0, range.size() * plane_bytes);
      for (int64_t band = 0; band < tiling.bands(); ++band) loop(tiling.narrowed(task, stack, band));
    }
  });
}

}  // namespace subgrad::detail::kernels::cpu
