#pragma once

// What the convolutions of channels-last images share. Their vectors lie along the channels.

#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/kernels/cpu/linalg/extras.hpp>
#include <subgrad/core/kernels/cpu/linalg/packing.hpp>
#include <subgrad/core/kernels/fused_calls.hpp>

#include <deque>
#include <vector>

namespace subgrad::detail::kernels::cpu {

/// Contiguous [images, rows, cols, channels].
struct Pixels {
  std::byte* data;
  DType dtype;
  int64_t rows;
  int64_t cols;
  int64_t channels;

  bool holds(int64_t row, int64_t col) const { return row >= 0 && row < rows && col >= 0 && col < cols; }
  std::byte* at(int64_t image, int64_t row, int64_t col, int64_t channel = 0) const {
    return data + (((image * rows + row) * cols + col) * channels + channel) * item_size(dtype);
  }
};

/// One axis of a `Phase`. Tap t of the window is tap `first_tap + t * tap_step` of the filters, and the result at
/// position p goes to `first + p * step`.
struct PhaseAxis : WindowAxis {
  int64_t first_tap = 0;
  int64_t tap_step = 1;
  int64_t first = 0;
  int64_t step = 1;

  /// Those of the positions `among` at which no tap reads the padding.
  Interval interior(Interval among) const { return {inside(0, among).begin, inside(taps - 1, among).end}; }
};

/// A window that slides over the source and gives some of the target. A convolution is one phase. Its adjoint has one
/// for each remainder of a position by the stride, since those meet different taps.
struct Phase {
  PhaseAxis rows;
  PhaseAxis cols;
  /// Those of a whole filter.
  int64_t taps_across;

  int64_t taps() const { return rows.taps * cols.taps; }
  int64_t positions() const { return rows.positions * cols.positions; }
  /// Where a tap of the window is in a filter. Both are counted in row-major order.
  int64_t filter_tap(int64_t tap) const {
    return (rows.first_tap + tap / cols.taps * rows.tap_step) * taps_across + cols.first_tap +
           tap % cols.taps * cols.tap_step;
  }
};

/// The one phase of a convolution.
Phase phase_of(const Window& window);
/// Those of its adjoint. A phase that meets no tap is left out.
std::vector<Phase> phases_of_adjoint(const Window& window);

/// A convolution, or its adjoint for x. In each group, each of `outputs` channels of the target is a sum over `inputs`
/// channels of the source.
struct Filtering {
  Convolution conv;
  bool adjoint;
  Pixels source;
  Pixels target;
  /// These two have the compute dtype. The bias may be null.
  Array weight;
  const std::byte* bias;
  /// The rows of its matrices are the pixels of the target.
  ProductExtras extras;
  std::vector<Phase> phases = adjoint ? phases_of_adjoint(conv.window) : std::vector{phase_of(conv.window)};
  int64_t inputs = adjoint ? conv.filters : conv.channels;
  int64_t outputs = adjoint ? conv.channels : conv.filters;
};

/// The weights as a method has packed them, each on its first use.
struct PackedFilters {
  /// For each group and phase, [taps * inputs, outputs].
  std::deque<PackedMatrix> by_taps;
  /// For each group, Winograd's planes.
  std::deque<PackedMatrix> transformed;
  bool has_masked_tap = false;
  std::vector<std::byte> depthwise;

  static std::shared_ptr<PackedFilters> of(const Filtering& f) {
    return f.extras.packed([] { return PackedFilters(); });
  }
};

/// The weights of a few outputs, turned so that the outputs lie along a vector: [inputs, taps, width].
class FilterBlock {
 public:
  static constexpr int64_t width = 16;

  explicit FilterBlock(const Filtering& filtering);
  /// Takes up to `width` outputs, and zeros after them up to a whole vector.
  void load(int64_t group, Interval inputs, Interval outputs);
  /// The input is counted from the first that was loaded.
  const std::byte* at(int64_t input, int64_t tap) const {
    return block_.data() + (input * taps_ + tap) * width * size_;
  }

 private:
  const Filtering& filtering_;
  int64_t taps_;
  int64_t size_;
  Scratch block_;
};

/// The gradient of the weight as a sum of parts, each over some of the positions. Their number depends on the shapes
/// alone, so threads can share them, and no sum grows long.
class WeightTerms {
 public:
  /// Cuts `items` into parts of `fewest` to `most`, and more parts if there are few other `tasks` for each.
  WeightTerms(const Convolution& conv, DType compute, int64_t items, int64_t fewest, int64_t most, int64_t tasks);

  int64_t parts() const { return parts_; }
  Interval items(int64_t part) const { return piece(part, part_size_, items_); }
  /// Each part is [groups, taps, channels, filters].
  std::byte* at(int64_t part, int64_t offset) const;
  /// Adds up the parts, which `weight` views under these strides of [groups, filters, channels, taps].
  void sum_into(const Array& weight, const Strides& strides) const;
  void sum_into(const Array& weight) const;

 private:
  Shape shape_;
  int64_t items_;
  int64_t part_size_;
  int64_t parts_;
  Temporary terms_;
};

bool is_finite(const Array& x);

}  // namespace subgrad::detail::kernels::cpu
