// A convolution is a product of the weights with what the window sees. That matrix is many times the size of the input,
// so it is built one cache-sized panel at a time.

#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/kernels/cpu/conv/planar.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/linalg/gemm_methods.hpp>
#include <subgrad/core/kernels/cpu/linalg/packing.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>

#include <algorithm>
#include <cstring>

namespace subgrad::detail::kernels::cpu {
namespace {

constexpr int64_t panel_bytes = 192 << 10;

/// The positions of one panel: part of a row, some whole rows, or some whole images.
struct Panel {
  Interval images;
  Interval rows;
  Interval cols;

  int64_t per_image() const { return rows.size() * cols.size(); }
  int64_t width() const { return images.size() * per_image(); }
};

/// How a convolution is cut into panels, and its channels into blocks.
struct Plan : Convolution {
  Plan(const Convolution& conv, DType compute) : Convolution(conv), dtype(compute) {
    const int64_t budget = panel_bytes / item_size(dtype) / window.taps();
    const int64_t width = std::min(std::clamp<int64_t>(budget / channels, 256, 2048), std::max<int64_t>(budget, 16));
    // Small images share a panel, or their products would be too narrow.
    panel_images = window.positions() < 100 ? even_size(images, std::min<int64_t>(width, 256) / window.positions()) : 1;
    panel_rows = even_size(window.rows.positions, width / window.cols.positions);
    panel_cols = even_size(window.cols.positions, width);
    pitch = spread_pitch(panel_images * panel_rows * panel_cols + 16, item_size(dtype));
    block_channels = even_size(channels, budget / pitch);
  }

  int64_t panels_across() const { return ceil_div(window.cols.positions, panel_cols); }
  /// A stack is the images that share a panel.
  int64_t stacks() const { return ceil_div(images, panel_images); }
  int64_t panels_per_stack() const { return ceil_div(window.rows.positions, panel_rows) * panels_across(); }
  int64_t panels() const { return stacks() * panels_per_stack(); }
  Panel panel(int64_t index) const {
    return {piece(index / panels_per_stack(), panel_images, images),
            piece(index % panels_per_stack() / panels_across(), panel_rows, window.rows.positions),
            piece(index % panels_across(), panel_cols, window.cols.positions)};
  }

  int64_t blocks() const { return ceil_div(channels, block_channels); }
  Interval block(int64_t index) const { return piece(index, block_channels, channels); }

  /// The weights of one filter.
  int64_t depth() const { return channels * window.taps(); }
  /// The work on one block of one panel, as `parallel_for` counts it.
  int64_t cost() const { return block_channels * window.taps() * pitch * ceil_div(filters, 8); }

  /// Panels are summed in parts, as many as it takes to give threads their work, and to keep each sum from drifting.
  int64_t panels_per_part() const { return std::min<int64_t>(ceil_div(panels(), ceil_div(32, groups * blocks())), 64); }
  int64_t parts() const { return ceil_div(panels(), panels_per_part()); }

  std::byte* at(const Array& array, int64_t offset) const { return array.data + offset * item_size(dtype); }
  std::byte* plane_at(const Array& x, int64_t image, int64_t group, int64_t channel) const {
    return at(x, ((image * groups + group) * channels + channel) * window.size());
  }
  std::byte* weight_at(const Array& weight, int64_t group, int64_t filter, int64_t channel) const {
    return at(weight, (group * filters + filter) * depth() + channel * window.taps());
  }

  DType dtype;
  int64_t panel_images;
  int64_t panel_rows;
  int64_t panel_cols;
  int64_t pitch;
  int64_t block_channels;
};

/// A matrix by rows that may be written to.
struct Rows {
  std::byte* data;
  int64_t pitch;
};

/// One thread's buffers, and the moves between them and the arrays.
class Worker {
 public:
  explicit Worker(const Plan& plan)
      : plan_(plan),
        size_(item_size(plan.dtype)),
        loops_(on_active_isa([&](auto isa) { return conv_loops<isa>(plan.dtype); })),
        panel_(plan.block_channels * plan.window.taps() * plan.pitch * size_),
        stage_(plan.panel_images > 1 ? plan.filters * plan.pitch * size_ : 0) {}

  const ConvLoops& loops() const { return loops_; }
  Rows panel() const { return {panel_.data(), plan_.pitch}; }

  /// What the window sees of `x`: [channels * taps, positions].
  Matrix columns_of(const Array& x, const Panel& panel, int64_t group, Interval channels) const {
    if (panel.images.size() == 1 && plan_.window.is_identity()) {
      return {plan_.plane_at(x, panel.images.begin, group, channels.begin) + first_position(panel) * size_, plan_.dtype,
              plan_.window.size()};
    }
    for (int64_t i = 0; i < panel.images.size(); ++i) {
      loops_.im2col(panel_.data() + i * panel.per_image() * size_, plan_.pitch,
                    plan_.plane_at(x, panel.images.begin + i, group, channels.begin), plan_.window,
                    {channels.size(), panel.rows, panel.cols});
    }
    return {panel_.data(), plan_.dtype, plan_.pitch};
  }

  /// Adds `panel()` to `x`.
  void col2im(const Array& x, const Panel& panel, int64_t group, Interval channels) const {
    for (int64_t i = 0; i < panel.images.size(); ++i) {
      loops_.col2im(plan_.plane_at(x, panel.images.begin + i, group, channels.begin),
                    panel_.data() + i * panel.per_image() * size_, plan_.pitch, plan_.window,
                    {channels.size(), panel.rows, panel.cols});
    }
  }

  /// The place for some filters' results, [filters, positions]. Those of several images form no matrix in `y`, so they
  /// pass through a buffer.
  Rows results(const Array& y, const Panel& panel, int64_t group, Interval filters) const {
    if (panel.images.size() > 1) return {stage_.data(), plan_.pitch};
    return {result_at(y, panel.images.begin, group, filters.begin) + first_position(panel) * size_,
            plan_.window.positions()};
  }
  void write_results(const Array& y, const Panel& panel, int64_t group, Interval filters) const {
    each_staged_row(y, panel, group, filters,
                    [](std::byte* home, std::byte* staged, size_t bytes) { std::memcpy(home, staged, bytes); });
  }
  Matrix read_results(const Array& y, const Panel& panel, int64_t group) const {
    each_staged_row(y, panel, group, {0, plan_.filters},
                    [](std::byte* home, std::byte* staged, size_t bytes) { std::memcpy(staged, home, bytes); });
    const Rows rows = results(y, panel, group, {0, plan_.filters});
    return {rows.data, plan_.dtype, rows.pitch};
  }

 private:
  int64_t first_position(const Panel& panel) const {
    return panel.rows.begin * plan_.window.cols.positions + panel.cols.begin;
  }
  std::byte* result_at(const Array& y, int64_t image, int64_t group, int64_t filter) const {
    return plan_.at(y, ((image * plan_.groups + group) * plan_.filters + filter) * plan_.window.positions());
  }
  template <class F>
  void each_staged_row(const Array& y, const Panel& panel, int64_t group, Interval filters, F f) const {
    if (panel.images.size() == 1) return;
    for (int64_t i = 0; i < panel.images.size(); ++i) {
      for (int64_t row = 0; row < filters.size(); ++row) {
        f(result_at(y, panel.images.begin + i, group, filters.begin + row),
          stage_.data() + (row * plan_.pitch + i * panel.per_image()) * size_, panel.per_image() * size_);
      }
    }
  }

  const Plan& plan_;
  int64_t size_;
  ConvLoops loops_;
  Scratch panel_;
  Scratch stage_;
};

/// Calls `f(worker, outer, group, inner)` on threads, for every index of the three.
template <class F>
void each_task(const Plan& plan, int64_t outer, int64_t inner, int64_t cost, F f) {
  parallel_for(outer * plan.groups * inner, cost, [&](int64_t begin, int64_t end) {
    const Worker worker(plan);
    for (int64_t task = begin; task < end; ++task) {
      f(worker, task / inner / plan.groups, task / inner % plan.groups, task % inner);
    }
  });
}

}  // namespace

void convolve_planes(const Convolution& conv, const Array& y, const Array& x, const Array& weight, const Array* bias) {
  const Plan plan(conv, y.dtype);
  // With too few panels to share among threads, the filters are shared.
  const int64_t shares = std::min(ceil_div(num_threads(), plan.panels() * plan.groups), ceil_div(plan.filters, 32));
  const int64_t share = ceil_div(plan.filters, shares);
  const GemmMethod multiply = plan.filters > 32 ? blocked_gemm : gemm;  // its bits must not depend on the share
  each_task(
      plan, plan.panels(), ceil_div(plan.filters, share), plan.cost() * plan.blocks(),
      [&](const Worker& worker, int64_t index, int64_t group, int64_t filter_share) {
        const Panel panel = plan.panel(index);
        const Interval filters = piece(filter_share, share, plan.filters);
        const Rows out = worker.results(y, panel, group, filters);
        if (bias != nullptr) {
          worker.loops().fill_rows(out.data, out.pitch, plan.at(*bias, group * plan.filters + filters.begin),
                                   filters.size(), panel.width());
        }
        for (int64_t block = 0; block < plan.blocks(); ++block) {
          const Interval channels = plan.block(block);
          multiply({plan.dtype, filters.size(), panel.width(), channels.size() * plan.window.taps(), out.data,
                    out.pitch,
                    Matrix{plan.weight_at(weight, group, filters.begin, channels.begin), plan.dtype, plan.depth()},
                    worker.columns_of(x, panel, group, channels), bias != nullptr || block > 0});
        }
        worker.write_results(y, panel, group, filters);
      });
}

void convolve_planes_transposed(const Convolution& conv, const Array& x, const Array& y, const Array& weight) {
  const Plan plan(conv, x.dtype);
  // The panels of one image overlap in `x`, so one thread takes them all.
  each_task(plan, plan.stacks(), plan.blocks(), plan.cost() * plan.panels_per_stack(),
            [&](const Worker& worker, int64_t stack, int64_t group, int64_t block) {
              const Interval channels = plan.block(block);
              const Interval images = piece(stack, plan.panel_images, plan.images);
              for (int64_t image = images.begin; image < images.end; ++image) {
                std::memset(plan.plane_at(x, image, group, channels.begin), 0,
                            channels.size() * plan.window.size() * item_size(plan.dtype));
              }
              const Matrix weights{plan.weight_at(weight, group, 0, channels.begin), plan.dtype, plan.depth()};
              const Rows out = worker.panel();
              for (int64_t index = 0; index < plan.panels_per_stack(); ++index) {
                const Panel panel = plan.panel(stack * plan.panels_per_stack() + index);
                gemm({plan.dtype, channels.size() * plan.window.taps(), panel.width(), plan.filters, out.data,
                      out.pitch, weights.transpose(), worker.read_results(y, panel, group)});
                worker.col2im(x, panel, group, channels);
              }
            });
}

void correlate_planes(const Convolution& conv, const Array& weight, const Array& x, const Array& y) {
  const Plan plan(conv, x.dtype);
  const Shape by_taps{plan.groups, plan.depth(), plan.filters};
  const Temporary terms({plan.parts(), numel(by_taps)}, x.dtype);
  each_task(plan, plan.parts(), plan.blocks(), plan.cost() * plan.panels_per_part(),
            [&](const Worker& worker, int64_t part, int64_t group, int64_t block) {
              const Interval channels = plan.block(block);
              const Interval panels = piece(part, plan.panels_per_part(), plan.panels());
              const int64_t row = (part * plan.groups + group) * plan.depth() + channels.begin * plan.window.taps();
              for (int64_t index = panels.begin; index < panels.end; ++index) {
                const Panel panel = plan.panel(index);
                // In this order, the operand that the product has to transpose is the smaller one.
                gemm({plan.dtype, channels.size() * plan.window.taps(), plan.filters, panel.width(),
                      plan.at(terms, row * plan.filters), plan.filters, worker.columns_of(x, panel, group, channels),
                      worker.read_results(y, panel, group).transpose(), index > panels.begin});
              }
            });
  const Temporary totals({plan.parts() > 1 ? numel(by_taps) : 0}, x.dtype);
  if (plan.parts() > 1) reduce({Fold::sum, x.dtype}, totals, terms, only_axis(0));
  const Layout by_filters({plan.groups, plan.filters, plan.depth()});
  const Layout turned(by_filters.shape(), {plan.depth() * plan.filters, 1, plan.filters});
  copy(weight.viewed(by_filters), (plan.parts() > 1 ? totals : terms).array().viewed(turned));
}

}  // namespace subgrad::detail::kernels::cpu
