#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/conv/strips.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/linalg/gemm_methods.hpp>
#include <subgrad/core/kernels/cpu/linalg/packing.hpp>
#include <subgrad/core/kernels/cpu/memory/tile.hpp>

#include <algorithm>
#include <cstring>
#include <deque>

namespace subgrad::detail::kernels::cpu {
namespace {

/// Calls `f(index in the strip, image, row, cols)` for the part of each row that is among the positions, which are
/// counted through all images.
template <class F>
void each_row(const Phase& phase, Interval positions, F f) {
  int64_t image = positions.begin / phase.positions();
  int64_t row = positions.begin % phase.positions() / phase.cols.positions;
  int64_t col = positions.begin % phase.cols.positions;
  for (int64_t index = 0; index < positions.size(); col = 0) {
    const int64_t count = std::min(phase.cols.positions - col, positions.size() - index);
    f(index, image, row, Interval{col, col + count});
    index += count;
    if (++row < phase.rows.positions) continue;
    row = 0;
    ++image;
  }
}

/// Gathers a range of the [taps, channels] that a window sees.
class Gatherer {
 public:
  Gatherer(const Pixels& source, const Phase& phase, Interval channels, Interval depth)
      : source_(source), phase_(phase) {
    const int64_t size = item_size(source.dtype);
    for (int64_t at = depth.begin; at < depth.end;) {
      const int64_t tap = at / channels.size();
      const int64_t count = std::min((tap + 1) * channels.size(), depth.end) - at;
      const int64_t down = tap / phase.cols.taps * phase.rows.dilation;
      const int64_t across = tap % phase.cols.taps * phase.cols.dilation;
      const int64_t from = (down * source.cols + across) * source.channels + channels.begin + at % channels.size();
      const Run& run = runs_.emplace_back(Run{from * size, (at - depth.begin) * size, count * size, down, across});
      const bool continues =
          !joined_.empty() && joined_.back().down == down && joined_.back().from + joined_.back().bytes == run.from;
      continues ? void(joined_.back().bytes += run.bytes) : joined_.push_back(run);
      at += count;
    }
  }

  /// Writes a row for each position.
  void operator()(std::byte* out, int64_t pitch_bytes, Interval positions) const {
    const int64_t pixel_bytes = source_.channels * item_size(source_.dtype);
    const PhaseAxis& cols = phase_.cols;
    const Interval inner = cols.interior({0, cols.positions});
    each_row(phase_, positions, [&](int64_t index, int64_t image, int64_t row, Interval own) {
      const int64_t top = phase_.rows.element(row, 0);
      for (int64_t col = own.begin, count = 0; col < own.end; col += count) {
        const bool is_inner = col >= inner.begin && col < inner.end;
        count = is_inner ? std::min(inner.end, own.end) - col : 1;
        const int64_t left = cols.element(col, 0);
        const int64_t corner = ((image * source_.rows + top) * source_.cols + left) * pixel_bytes;
        for (const Run& run : is_inner ? joined_ : runs_) {
          std::byte* const to = out + (index + col - own.begin) * pitch_bytes + run.to;
          if (source_.holds(top + run.down, left + run.across)) {
            copy_rows_(
                {to, pitch_bytes, source_.data + (corner + run.from), cols.stride * pixel_bytes, count, run.bytes});
          } else {
            for (int64_t i = 0; i < count; ++i) std::memset(to + i * pitch_bytes, 0, run.bytes);
          }
        }
      }
    });
  }

 private:
  /// In bytes, from the window's corner and from the start of a row; and where its tap is in the window.
  struct Run {
    int64_t from;
    int64_t to;
    int64_t bytes;
    int64_t down;
    int64_t across;
  };

  const Pixels& source_;
  const Phase& phase_;
  void (*copy_rows_)(const RowCopy&) = on_active_isa([](auto isa) { return copy_rows<isa>; });
  std::vector<Run> runs_;
  /// For a window that meets no padding on either side.
  std::vector<Run> joined_;
};

std::deque<PackedMatrix> packed_weights(const Filtering& f) {
  const DType compute = f.weight.dtype;
  const GemmLoops loops = loops_for(compute, f.source.dtype, f.source.dtype);
  std::deque<PackedMatrix> packed;
  for (int64_t group = 0; group < f.conv.groups; ++group) {
    for (const Phase& phase : f.phases) packed.emplace_back(loops, phase.taps() * f.inputs, f.outputs);
  }
  constexpr int64_t width = FilterBlock::width;
  const int64_t blocks = ceil_div(f.outputs, width);
  const int64_t depth = f.conv.window.taps() * f.inputs;
  const int64_t row_bytes = width * item_size(compute);
  parallel_for(f.conv.groups * blocks, 4 * depth * width, [&](int64_t begin, int64_t end) {
    FilterBlock block(f);
    const Scratch by_taps(depth * row_bytes);
    for (int64_t task = begin; task < end; ++task) {
      const Interval outputs = piece(task % blocks, width, f.outputs);
      block.load(task / blocks, {0, f.inputs}, outputs);
      for (size_t index = 0; index < f.phases.size(); ++index) {
        std::byte* out = by_taps.data();
        for (int64_t tap = 0; tap < f.phases[index].taps(); ++tap) {
          const int64_t own = f.phases[index].filter_tap(tap);
          for (int64_t input = 0; input < f.inputs; ++input, out += row_bytes)
            std::memcpy(out, block.at(input, own), row_bytes);
        }
        packed[task / blocks * f.phases.size() + index].pack({by_taps.data(), compute, width}, outputs);
      }
    }
  });
  return packed;
}

void filter_phase(const Filtering& f, size_t index, const std::deque<PackedMatrix>& packed) {
  const Phase& phase = f.phases[index];
  const DType compute = f.weight.dtype;
  const int64_t size = item_size(compute);
  const int64_t positions = f.conv.images * phase.positions();
  const int64_t depth = phase.taps() * f.inputs;
  const int64_t depth_step = block_depth(depth);
  const int64_t pitch = spread_pitch(depth_step, item_size(f.source.dtype));
  // Weights that do not stay in the cache are read once for each strip, which should then be long.
  const int64_t strip = round_up(even_size(positions, depth * f.outputs > 1 << 16 ? 96 : 48), 48);
  const int64_t strips = ceil_div(positions, strip) * f.conv.groups;
  const int64_t share =
      round_up(ceil_div(f.outputs, ceil_div(4 * int64_t{num_threads()}, strips)), PackedMatrix::col_granule);
  const int64_t shares = ceil_div(f.outputs, share);
  const bool lands = f.target.dtype == compute && phase.rows.step == 1 && phase.cols.step == 1;

  parallel_for(
      shares * strips, ceil_div(strip * std::min(share, f.outputs), 8) * depth, [&](int64_t begin, int64_t end) {
        const Scratch seen(strip * pitch * item_size(f.source.dtype));
        const Scratch sums(lands ? 0 : strip * share * size);
        const Converter convert(f.target.dtype, compute);
        for (int64_t task = begin; task < end; ++task) {
          const Interval outputs = piece(task / strips, share, f.outputs);
          const int64_t group = task % strips % f.conv.groups;
          const Interval own = piece(task % strips / f.conv.groups, strip, positions);
          const int64_t channel = group * f.outputs + outputs.begin;
          for (int64_t inner = 0; inner < depth; inner += depth_step) {
            const Interval part{inner, std::min(inner + depth_step, depth)};
            Gatherer(f.source, phase, piece(group, f.inputs, f.source.channels), part)(
                seen.data(), pitch * item_size(f.source.dtype), own);
            packed[group * f.phases.size() + index].multiply(
                {.dtype = compute,
                 .m = own.size(),
                 .n = outputs.size(),
                 .k = part.size(),
                 .out = lands ? f.target.at(0, 0, own.begin, channel) : sums.data(),
                 .out_pitch = lands ? f.target.channels : share,
                 .a = {seen.data(), f.source.dtype, pitch},
                 .b = {},
                 .accumulate = inner > 0,
                 .bias = f.bias != nullptr ? f.bias + channel * size : nullptr},
                inner, outputs.begin);
          }
          each_row(phase, lands ? Interval{0, 0} : own, [&](int64_t place, int64_t image, int64_t row, Interval cols) {
            for (int64_t col = cols.begin; col < cols.end; ++col, ++place) {
              convert(f.target.at(image, phase.rows.first + row * phase.rows.step,
                                  phase.cols.first + col * phase.cols.step, channel),
                      sums.data() + place * share * size, outputs.size());
            }
          });
          f.extras.done(own, {channel, channel + outputs.size()});
        }
      });
}

}  // namespace

void filter_by_strips(const Filtering& filtering) {
  const std::shared_ptr<PackedFilters> packed = PackedFilters::of(filtering);
  if (packed->by_taps.empty()) packed->by_taps = packed_weights(filtering);
  for (size_t index = 0; index < filtering.phases.size(); ++index) filter_phase(filtering, index, packed->by_taps);
}

void correlate_by_strips(const Convolution& conv, const Array& weight, const Pixels& x, const Pixels& y) {
  constexpr int64_t strip = 256;
  const DType compute = compute_dtype(x.dtype);
  const Phase phase = phase_of(conv.window);
  const int64_t depth = phase.taps() * conv.channels;
  const int64_t block = std::min(depth, round_up(even_size(depth, 192), 48));
  const int64_t blocks = ceil_div(depth, block);
  const int64_t pitch = spread_pitch(block, item_size(x.dtype));
  const WeightTerms terms(conv, compute, conv.images * phase.positions(), 2 * strip, 256 * strip, conv.groups * blocks);
  const int64_t cost = ceil_div(block * conv.filters, 8) * terms.items(0).size();
  parallel_for(terms.parts() * conv.groups * blocks, cost, [&](int64_t begin, int64_t end) {
    const Scratch seen(strip * pitch * item_size(x.dtype));
    for (int64_t task = begin; task < end; ++task) {
      const Interval rows = piece(task % blocks, block, depth);
      const int64_t group = task / blocks % conv.groups;
      const int64_t part = task / blocks / conv.groups;
      const Interval positions = terms.items(part);
      const Gatherer gather(x, phase, piece(group, conv.channels, x.channels), rows);
      const int64_t step = round_up(even_size(positions.size(), strip), 32);
      for (int64_t first = positions.begin; first < positions.end; first += step) {
        const Interval own{first, std::min(first + step, positions.end)};
        gather(seen.data(), pitch * item_size(x.dtype), own);
        blocked_gemm({compute,
                      rows.size(),
                      conv.filters,
                      own.size(),
                      terms.at(part, (group * depth + rows.begin) * conv.filters),
                      conv.filters,
                      {seen.data(), x.dtype, pitch, true},
                      {y.at(0, 0, first, group * conv.filters), y.dtype, y.channels},
                      first > positions.begin});
      }
    }
  });
  terms.sum_into(weight);
}

}  // namespace subgrad::detail::kernels::cpu
