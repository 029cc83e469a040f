#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/conv/pixels.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>
#include <subgrad/core/kernels/cpu/memory/transpose.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace subgrad::detail::kernels::cpu {
namespace {

/// Element i of x has a term for each tap t that makes i + padding - t * dilation a multiple of the stride.
std::vector<PhaseAxis> adjoint_axes(const WindowAxis& axis) {
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const int64_t tap_step = axis.stride / common;
  std::vector<PhaseAxis> phases;
  // The last tap of a phase reads the earliest position.
  for (int64_t last = axis.taps - 1; last >= std::max<int64_t>(axis.taps - tap_step, 0); --last) {
    const int64_t reach = axis.element(0, last);
    const int64_t first = (reach % axis.stride + axis.stride) % axis.stride;
    if (first >= axis.size) continue;
    const WindowAxis window{.size = axis.positions,
                            .positions = ceil_div(axis.size - first, axis.stride),
                            .taps = last / tap_step + 1,
                            .padding = (reach - first) / axis.stride,
                            .dilation = axis.dilation / common};
    phases.push_back({window, last, -tap_step, first, axis.stride});
  }
  return phases;
}

int64_t part_size(int64_t items, int64_t fewest, int64_t most, int64_t tasks) {
  // A power of two is shared evenly among the usual numbers of threads.
  const auto parts =
      static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(items / fewest, 1, ceil_div(64, tasks))));
  return std::min(ceil_div(items, parts), most);
}

}  // namespace

Phase phase_of(const Window& window) { return {{window.rows}, {window.cols}, window.cols.taps}; }

std::vector<Phase> phases_of_adjoint(const Window& window) {
  std::vector<Phase> phases;
  for (const PhaseAxis& rows : adjoint_axes(window.rows)) {
    for (const PhaseAxis& cols : adjoint_axes(window.cols)) phases.push_back({rows, cols, window.cols.taps});
  }
  return phases;
}

FilterBlock::FilterBlock(const Filtering& filtering)
    : filtering_(filtering),
      taps_(filtering.conv.window.taps()),
      size_(item_size(filtering.weight.dtype)),
      block_((filtering.inputs + width) * taps_ * width * size_) {}

void FilterBlock::load(int64_t group, Interval inputs, Interval outputs) {
  const Convolution& conv = filtering_.conv;
  const int64_t depth = conv.channels * taps_;
  const auto weight_at = [&](int64_t filter, int64_t channel) {
    return filtering_.weight.data + ((group * conv.filters + filter) * depth + channel * taps_) * size_;
  };
  if (!filtering_.adjoint) {
    return transpose({size_, block_.data(), width, weight_at(outputs.begin, inputs.begin), depth, outputs.size(),
                      inputs.size() * taps_, true});
  }
  // The taps lie between the outputs, so it takes two turns, by way of [outputs, taps, some inputs].
  std::byte* const turned = block_.data() + filtering_.inputs * taps_ * width * size_;
  for (int64_t first = 0; first < inputs.size(); first += width) {
    const int64_t count = std::min(width, inputs.size() - first);
    transpose({size_, turned, width, weight_at(inputs.begin + first, outputs.begin), depth, count,
               outputs.size() * taps_, true});
    for (int64_t tap = 0; tap < taps_; ++tap) {
      transpose({size_, block_.data() + (first * taps_ + tap) * width * size_, taps_ * width,
                 turned + tap * width * size_, taps_ * width, outputs.size(), count, true});
    }
  }
}

WeightTerms::WeightTerms(const Convolution& conv, DType compute, int64_t items, int64_t fewest, int64_t most,
                         int64_t tasks)
    : shape_{conv.groups, conv.filters, conv.channels, conv.window.taps()},
      items_(items),
      part_size_(part_size(items, fewest, most, tasks)),
      parts_(ceil_div(items, part_size_)),
      terms_({parts_, numel(shape_)}, compute) {}

std::byte* WeightTerms::at(int64_t part, int64_t offset) const {
  const Array& terms = terms_;
  return terms.data + (part * terms.shape()[1] + offset) * item_size(terms.dtype);
}

void WeightTerms::sum_into(const Array& weight, const Strides& strides) const {
  const DType dtype = terms_.array().dtype;
  const Temporary totals({parts_ > 1 ? weight.numel() : 0}, dtype);
  if (parts_ > 1) reduce({Fold::sum, dtype}, totals, terms_, only_axis(0));
  const Layout by_filters(shape_);
  const Layout as_summed(shape_, strides);
  copy(weight.viewed(by_filters), (parts_ > 1 ? totals : terms_).array().viewed(as_summed));
}

void WeightTerms::sum_into(const Array& weight) const {
  const int64_t plane = shape_[2] * shape_[1];
  sum_into(weight, {shape_[3] * plane, 1, shape_[1], plane});
}

bool is_finite(const Array& x) {
  const Temporary total({}, DType::float64);
  const Layout flat({x.numel()});
  // A total that overflows is a false alarm, which costs only time.
  reduce({Fold::sum, compute_dtype(x.dtype)}, total, x.viewed(flat), only_axis(0));
  return std::isfinite(only_element(total).as<double>());
}

}  // namespace subgrad::detail::kernels::cpu
