#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/conv/winograd.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/linalg/packing.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

namespace subgrad::detail::kernels::cpu {
namespace {

constexpr DType dtype = DType::float32;
constexpr int planes = 16;

WinogradLoops active_winograd_loops() {
  return on_active_isa([](auto isa) { return winograd_loops<isa>(); });
}

/// A matrix in each of the planes.
class Planes {
 public:
  Planes(int64_t rows, int64_t cols)
      : pitch(spread_pitch(cols, 4)), step(spread_pitch(rows * pitch, 4)), memory_(planes * step * 4) {}

  float* at(int plane, int64_t row = 0) const {
    return reinterpret_cast<float*>(memory_.data()) + plane * step + row * pitch;
  }

  int64_t pitch;
  int64_t step;

 private:
  Scratch memory_;
};

/// The tiles of the target, counted through all images.
struct Tiles {
  Tiles(const Phase& window, int64_t images) : phase(window), count(images * down * across) {}

  /// The `Side` x `Side` pixels of a tile from that channel on, with `outside` for those that `images` lacks. The
  /// source has 4, and the target 2.
  template <int Side>
  std::array<float*, Side * Side> pixels(const Pixels& images, int64_t tile, int64_t channel, float* outside) const {
    const int64_t image = tile / (down * across);
    const int64_t top = tile / across % down * 2 - (Side == 4 ? phase.rows.padding : 0);
    const int64_t left = tile % across * 2 - (Side == 4 ? phase.cols.padding : 0);
    const int64_t corner = ((image * images.rows + top) * images.cols + left) * images.channels + channel;
    std::array<float*, Side * Side> found;
    for (int i = 0; i < Side * Side; ++i) {
      const int64_t offset = corner + (i / Side * images.cols + i % Side) * images.channels;
      found[i] =
          images.holds(top + i / Side, left + i % Side) ? reinterpret_cast<float*>(images.data) + offset : outside;
    }
    return found;
  }

  Phase phase;
  int64_t down = ceil_div(phase.rows.positions, 2);
  int64_t across = ceil_div(phase.cols.positions, 2);
  int64_t count;
};

/// Fills `packed` with the planes of one group's filters, `rows` apart. False if a tap is masked.
bool transform_filters(const Filtering& f, int64_t group, const PackedMatrix& packed, int64_t rows) {
  constexpr int64_t inputs_at_once = 32;
  const WinogradLoops loops = active_winograd_loops();
  std::mutex mutex;
  std::array<float, 9> peaks{};
  const int64_t chunks = ceil_div(f.inputs, inputs_at_once);
  parallel_for(ceil_div(f.outputs, FilterBlock::width) * chunks, 2 * planes * inputs_at_once * FilterBlock::width,
               [&](int64_t begin, int64_t end) {
                 FilterBlock block(f);
                 std::array<float, 9> own{};
                 for (int64_t task = begin; task < end; ++task) {
                   const Interval outputs = piece(task / chunks, FilterBlock::width, f.outputs);
                   const Interval inputs = piece(task % chunks, inputs_at_once, f.inputs);
                   block.load(group, inputs, outputs);
                   // A panel may be narrower than the block.
                   for (int64_t col = 0; col < outputs.size(); col += packed.pitch()) {
                     std::array<const float*, 9> taps{};
                     for (int tap = 0; tap < 9; ++tap)
                       taps[tap] = reinterpret_cast<const float*>(block.at(0, f.phases[0].filter_tap(tap))) + col;
                     loops.from_filters(reinterpret_cast<float*>(packed.at(inputs.begin, outputs.begin + col)),
                                        rows * packed.pitch(), packed.pitch(), taps.data(), inputs.size(),
                                        std::min(packed.pitch(), outputs.size() - col), own.data());
                   }
                 }
                 const std::lock_guard lock(mutex);
                 for (int tap = 0; tap < 9; ++tap) peaks[tap] = std::max(peaks[tap], own[tap]);
               });
  return std::ranges::min(peaks) * 256 >= std::ranges::max(peaks);
}

/// Tells of the pixels of some tiles, in runs that are as long as can be.
void finish_tiles(const Filtering& f, const Tiles& tiles, Interval own, Interval channels) {
  Interval run{0, 0};
  for (int64_t tile = own.begin, count = 0; tile < own.end; tile += count) {
    const int64_t left = tile % tiles.across;
    const int64_t top = tile / tiles.across % tiles.down * 2;
    count = std::min(tiles.across - left, own.end - tile);
    for (int64_t row = top; row < std::min(top + 2, f.target.rows); ++row) {
      const int64_t first = (tile / (tiles.down * tiles.across) * f.target.rows + row) * f.target.cols;
      if (run.end != first + 2 * left) f.extras.done(std::exchange(run, {first + 2 * left, 0}), channels);
      run.end = first + std::min(2 * (left + count), f.target.cols);
    }
  }
  f.extras.done(run, channels);
}

bool filter_group(const Filtering& f, int64_t group, PackedFilters& filters) {
  const int64_t rows = f.inputs | 1;  // so that the planes fall into different cache sets
  if (group == std::ssize(filters.transformed) && !filters.has_masked_tap) {
    filters.transformed.emplace_back(active_gemm_loops(Multiplier::float32), planes * rows, f.outputs);
    filters.has_masked_tap = !transform_filters(f, group, filters.transformed.back(), rows);
  }
  if (filters.has_masked_tap) return false;
  const PackedMatrix& packed = filters.transformed[group];

  const WinogradLoops loops = active_winograd_loops();
  const Tiles tiles(f.phases[0], f.conv.images);
  // All filters are read once for each block, so the more there are, the longer it is.
  const int64_t longest = std::clamp<int64_t>(f.inputs * f.outputs / 512, 18, 132);
  const int64_t threads = num_threads();
  // Few blocks are shared by their outputs, and only then made shorter.
  const int64_t wanted =
      std::max(ceil_div(tiles.count, longest), ceil_div(threads, ceil_div(f.outputs, PackedMatrix::col_granule)));
  const int64_t block = round_up(ceil_div(tiles.count, wanted >= threads ? round_up(wanted, threads) : wanted), 6);
  const int64_t blocks = ceil_div(tiles.count, block);
  const int64_t share =
      round_up(ceil_div(f.outputs, std::max<int64_t>(threads / blocks, 1)), PackedMatrix::col_granule);
  const int64_t widest = std::min(share, f.outputs);

  std::atomic<bool> finite = true;
  parallel_for(ceil_div(f.outputs, share) * blocks, 2 * block * f.inputs * widest, [&](int64_t begin, int64_t end) {
    const Planes sources(block, f.inputs);
    const Planes products(block, widest);
    std::vector<float> zeros(f.inputs);
    std::vector<float> unused(widest);
    for (int64_t task = begin; task < end && finite; ++task) {
      const Interval outputs = piece(task / blocks, share, f.outputs);
      const Interval own = piece(task % blocks, block, tiles.count);
      for (int64_t i = 0; i < own.size(); ++i) {
        loops.from_source(sources.at(0, i), sources.step,
                          tiles.pixels<4>(f.source, own.begin + i, group * f.inputs, zeros.data()).data(), f.inputs);
      }
      for (int plane = 0; plane < planes; ++plane) {
        packed.multiply({dtype,
                         own.size(),
                         outputs.size(),
                         f.inputs,
                         products.at(plane),
                         products.pitch,
                         {sources.at(plane), dtype, sources.pitch},
                         {}},
                        plane * rows, outputs.begin);
      }
      const int64_t channel = group * f.outputs + outputs.begin;
      const float* const bias = f.bias != nullptr ? reinterpret_cast<const float*>(f.bias) + channel : nullptr;
      for (int64_t i = 0; i < own.size(); ++i) {
        const std::array pixels = tiles.pixels<2>(f.target, own.begin + i, channel, unused.data());
        if (!loops.to_target(pixels.data(), products.at(0, i), products.step, outputs.size(), bias)) finite = false;
      }
      if (f.extras.finish != nullptr) finish_tiles(f, tiles, own, {channel, channel + outputs.size()});
    }
  });
  return finite;
}

}  // namespace

bool filter_by_winograd(const Filtering& filtering) {
  const std::shared_ptr<PackedFilters> filters = PackedFilters::of(filtering);
  for (int64_t group = 0; group < filtering.conv.groups; ++group) {
    if (!filter_group(filtering, group, *filters)) return false;
  }
  return true;
}

bool correlate_by_winograd(const Convolution& conv, const Array& weight, const Pixels& x, const Pixels& y) {
  constexpr int64_t longest = 128;
  const WinogradLoops loops = active_winograd_loops();
  const GemmLoops products = active_gemm_loops(Multiplier::float32);
  const Tiles tiles(phase_of(conv.window), conv.images);
  const WeightTerms terms(conv, dtype, tiles.count, 2 * longest, 256 * longest,
                          conv.groups * ceil_div(conv.channels * conv.filters, 64 * 64));
  // Each block of the gradient transforms its own channels of both images, so they are as large as the threads allow.
  int64_t side = 128;
  const auto blocks_at = [&](int64_t size) { return ceil_div(conv.channels, size) * ceil_div(conv.filters, size); };
  while (side > 32 && terms.parts() * conv.groups * blocks_at(side) < num_threads()) side /= 2;
  const int64_t height = round_up(even_size(conv.channels, side), 16);
  const int64_t width = round_up(even_size(conv.filters, side), 16);
  const int64_t across = ceil_div(conv.filters, width);
  const int64_t blocks = ceil_div(conv.channels, height) * across;
  const int64_t tap_step = conv.channels * conv.filters;

  parallel_for(terms.parts() * conv.groups * blocks, 2 * height * width * terms.items(0).size(),
               [&](int64_t begin, int64_t end) {
                 const Planes sources(longest, height);
                 const Planes targets(longest, width);
                 const Planes sums(height, width);
                 std::vector<float> zeros(std::max(height, width));
                 for (int64_t task = begin; task < end; ++task) {
                   const Interval channels = piece(task % blocks / across, height, conv.channels);
                   const Interval filters = piece(task % across, width, conv.filters);
                   const int64_t group = task / blocks % conv.groups;
                   const int64_t part = task / blocks / conv.groups;
                   const Interval own = terms.items(part);
                   const int64_t step = even_size(own.size(), longest);
                   for (int64_t first = own.begin; first < own.end; first += step) {
                     const int64_t count = std::min(step, own.end - first);
                     for (int64_t i = 0; i < count; ++i) {
                       loops.from_source(
                           sources.at(0, i), sources.step,
                           tiles.pixels<4>(x, first + i, group * conv.channels + channels.begin, zeros.data()).data(),
                           channels.size());
                       loops.from_target(
                           targets.at(0, i), targets.step,
                           tiles.pixels<2>(y, first + i, group * conv.filters + filters.begin, zeros.data()).data(),
                           filters.size());
                     }
                     for (int plane = 0; plane < planes; ++plane) {
                       products.multiply({.out = sums.at(plane),
                                          .out_pitch = sums.pitch,
                                          .a = sources.at(plane),
                                          .a_row_step = 1,
                                          .a_depth_step = sources.pitch,
                                          .b = targets.at(plane),
                                          .b_pitch = targets.pitch,
                                          .b_panel_step = products.panel_cols,
                                          .rows = channels.size(),
                                          .cols = filters.size(),
                                          .depth = count,
                                          .addend = first > own.begin ? sums.at(plane) : nullptr,
                                          .addend_pitch = sums.pitch});
                     }
                   }
                   for (int64_t row = 0; row < channels.size(); ++row) {
                     const int64_t offset =
                         group * 9 * tap_step + (channels.begin + row) * conv.filters + filters.begin;
                     loops.to_filters(reinterpret_cast<float*>(terms.at(part, offset)), tap_step, sums.at(0, row),
                                      sums.step, filters.size());
                   }
                 }
               });
  terms.sum_into(weight);
  return is_finite(weight);
}

}  // namespace subgrad::detail::kernels::cpu
