#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/conv/depthwise.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>

#include <algorithm>
#include <cstring>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The positions of a row that are taken at a time. It bounds the zeros that stand for padding, and the length of a
/// sum.
constexpr int64_t longest_run = 256;

/// Cuts the rows of a phase into runs along which each tap reads either pixels or padding.
class RunWalk {
 public:
  RunWalk(const Phase& phase, const Pixels& source, const Pixels& target)
      : phase_(phase), source_(source), target_(target), sources_(phase.taps()), zeros_(zero_bytes()) {
    std::memset(zeros_.data(), 0, zero_bytes());
  }

  /// A segment is up to `longest_run` positions of a row.
  static int64_t segments_across(const Phase& phase) { return ceil_div(phase.cols.positions, longest_run); }
  static int64_t segments(const Phase& phase, int64_t images) {
    return images * phase.rows.positions * segments_across(phase);
  }
  static int64_t cost(const Phase& phase, int64_t channels) {
    return std::min(phase.cols.positions, longest_run) * channels * (1 + phase.taps() / 4);
  }

  /// Counted through all images.
  Interval positions(int64_t segment) const {
    const int64_t first = segment / segments_across(phase_) * phase_.cols.positions;
    const Interval own = piece(segment % segments_across(phase_), longest_run, phase_.cols.positions);
    return {first + own.begin, first + own.end};
  }

  template <class F>
  void each_run(int64_t segment, F f) {
    const PhaseAxis& cols = phase_.cols;
    const Interval all = piece(segment % segments_across(phase_), longest_run, cols.positions);
    const int64_t row = segment / segments_across(phase_) % phase_.rows.positions;
    const int64_t image = segment / segments_across(phase_) / phase_.rows.positions;
    const Interval inner = cols.interior(all);
    for (int64_t col = all.begin, count = 0; col < all.end; col += count) {
      count = col >= inner.begin && col < inner.end ? inner.end - col : 1;
      const std::byte** source = sources_.data();
      for (int64_t down = 0; down < phase_.rows.taps; ++down) {
        for (int64_t across = 0; across < cols.taps; ++across) {
          const int64_t i = phase_.rows.element(row, down);
          const int64_t j = cols.element(col, across);
          *source++ = source_.holds(i, j) ? source_.at(image, i, j) : zeros_.data();
        }
      }
      f(DepthwiseRun{
          .sources = sources_.data(),
          .source_step = cols.stride * source_.channels,
          .target = target_.at(image, phase_.rows.first + row * phase_.rows.step, cols.first + col * cols.step),
          .target_step = cols.step * target_.channels,
          .positions = count,
          .taps = phase_.taps(),
          .channels = source_.channels,
          .leader = sources_[phase_.taps() - cols.taps]});
    }
  }

 private:
  int64_t zero_bytes() const {
    return std::clamp<int64_t>(source_.cols, 1, longest_run * phase_.cols.stride) * source_.channels *
           item_size(source_.dtype);
  }

  const Phase& phase_;
  const Pixels& source_;
  const Pixels& target_;
  std::vector<const std::byte*> sources_;
  Scratch zeros_;
};

DepthwiseLoops active_depthwise_loops(const Convolution& conv, DType stored) {
  return on_active_isa([&](auto isa) { return depthwise_loops<isa>(stored, conv.channels); });
}

}  // namespace

bool is_depthwise(const Convolution& conv, DType dtype) {
  const bool is_narrow = (conv.channels == 4 || conv.channels == 8) && compute_dtype(dtype) == DType::float32;
  // The channels must fill the widest vector, and all of a result's terms are added in a row.
  return conv.filters == conv.channels && (conv.channels == 1 || (is_narrow && conv.window.taps() <= 64)) &&
         conv.groups * conv.channels >= 16;
}

void filter_depthwise(const Filtering& f) {
  const DepthwiseLoops loops = active_depthwise_loops(f.conv, f.source.dtype);
  const int64_t group = f.conv.channels;
  const int64_t channels = f.conv.groups * group;
  const int64_t taps = f.conv.window.taps();
  const int64_t row_bytes = group * channels * item_size(f.weight.dtype);
  const std::shared_ptr<PackedFilters> packed = PackedFilters::of(f);
  std::vector<std::byte>& by_taps = packed->depthwise;
  if (by_taps.empty()) {
    by_taps.resize(taps * row_bytes);
    const Layout turned({taps, group, f.conv.groups, group});
    const Layout as_given(turned.shape(),
                          {1, f.adjoint ? group * taps : taps, group * group * taps, f.adjoint ? taps : group * taps});
    copy({by_taps.data(), f.weight.dtype, &turned}, f.weight.viewed(as_given));
  }
  const Scratch weights(taps * row_bytes);
  for (const Phase& phase : f.phases) {
    for (int64_t tap = 0; tap < phase.taps(); ++tap)
      std::memcpy(weights.data() + tap * row_bytes, by_taps.data() + phase.filter_tap(tap) * row_bytes, row_bytes);
    parallel_for(RunWalk::segments(phase, f.conv.images), RunWalk::cost(phase, channels * group),
                 [&](int64_t begin, int64_t end) {
                   RunWalk walk(phase, f.source, f.target);
                   for (int64_t segment = begin; segment < end; ++segment) {
                     walk.each_run(segment,
                                   [&](const DepthwiseRun& run) { loops.filter(run, weights.data(), f.bias); });
                     f.extras.done(walk.positions(segment), {0, channels});
                   }
                 });
  }
}

void correlate_depthwise(const Convolution& conv, const Array& weight, const Pixels& x, const Pixels& y) {
  const DepthwiseLoops loops = active_depthwise_loops(conv, x.dtype);
  const DType compute = compute_dtype(x.dtype);
  const Phase phase = phase_of(conv.window);
  // Each eight positions add one term, and so does each that sees padding.
  const int64_t most = std::max<int64_t>(
      512 / (std::min(phase.cols.positions, longest_run) / 8 + 2 * ceil_div(phase.cols.padding, phase.cols.stride) + 3),
      1);
  const WeightTerms terms(conv, compute, RunWalk::segments(phase, conv.images), 4, most, 1);
  parallel_for(terms.parts(), terms.items(0).size() * RunWalk::cost(phase, x.channels * conv.channels),
               [&](int64_t begin, int64_t end) {
                 RunWalk walk(phase, x, y);
                 for (int64_t part = begin; part < end; ++part) {
                   std::byte* const sums = terms.at(part, 0);
                   std::memset(sums, 0, weight.numel() * item_size(compute));
                   for (int64_t segment = terms.items(part).begin; segment < terms.items(part).end; ++segment)
                     walk.each_run(segment, [&](const DepthwiseRun& run) { loops.correlate(run, sums); });
                 }
               });
  terms.sum_into(weight, {conv.channels, 1, x.channels, conv.channels * x.channels});
}

}  // namespace subgrad::detail::kernels::cpu
