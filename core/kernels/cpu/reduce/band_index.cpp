#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/memory/cache_tuning.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>
#include <subgrad/core/kernels/cpu/memory/tile.hpp>
#include <subgrad/core/kernels/cpu/reduce/band_index.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>
#include <subgrad/core/kernels/cpu/scratch.hpp>

#include <algorithm>
#include <atomic>
#include <bit>
#include <numeric>
#include <vector>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The shortest column, and the fewest candidates for a result, at which the index costs less than it saves.
constexpr int64_t fewest_rows = 64;
constexpr int64_t fewest_candidates = 512;
constexpr int64_t widest_vector = 16;

/// A tensor as planes of [size, inner], which are reduced down their columns. Planes may share their results. Each is
/// read in rows of `width`: `inner`, or if that is short a multiple of it that fills vectors. It is cut into chunks of
/// rows, and into strips of columns.
struct Planes {
  Planes(const Shape& shape, AxisSet axes) {
    size_t axis = shape.size();
    while (axis > 0 && (!axes.has(axis - 1) || shape[axis - 1] == 1)) inner *= shape[--axis];
    while (axis > 0 && (axes.has(axis - 1) || shape[axis - 1] == 1)) size *= shape[--axis];
    outer = Shape(std::span<const int64_t>(shape).first(axis));
    result_steps = outer;
    for (int64_t step = inner; axis-- > 0; step *= axes.has(axis) ? 1 : outer[axis]) {
      result_steps[axis] = axes.has(axis) ? 0 : step;
    }
    count = numel(outer);
    width = inner >= 2 * widest_vector ? inner : std::lcm(inner, widest_vector);
    strips = ceil_div(width, tile_elements);
    const int64_t rows = ceil_div(size * inner, width);
    // Enough blocks for the threads, and short enough that a tie within one is quickly searched.
    const int64_t wanted = std::max(std::min(ceil_div(32, count * strips), rows / (2 * fewest_rows)), rows / 4096);
    chunks = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(wanted, 1)));
    chunk_rows = ceil_div(rows, chunks * band_rows) * band_rows;
    chunks = ceil_div(rows, chunk_rows);
  }

  struct Block {
    int64_t plane;
    /// Its first element and its first column, and the elements from there to the end of the chunk.
    int64_t first;
    int64_t col;
    int64_t count;
    int64_t cols;
    int64_t entry;
  };

  int64_t blocks() const { return count * chunks * strips; }
  int64_t block_elements() const { return chunk_rows * width / strips; }
  int64_t columns() const { return count * chunks * width; }

  Block block(int64_t index) const {
    if (chunks * strips == 1) return {index, index * size * inner, 0, size * inner, width, index * width};
    const int64_t plane = index / strips / chunks;
    const int64_t col = index % strips * tile_elements;
    const int64_t start = index / strips % chunks * chunk_rows * width;
    return {plane,
            plane * size * inner + start + col,
            col,
            std::min(chunk_rows * width, size * inner - start) - col,
            std::min(tile_elements, width - col),
            index / strips * width + col};
  }

  int64_t first_result(int64_t plane) const {
    int64_t result = 0;
    for (size_t axis = outer.size(); axis-- > 1; plane /= outer[axis])
      result += plane % outer[axis] * result_steps[axis];
    return outer.empty() ? 0 : result + plane * result_steps[0];
  }

  Shape outer;
  Strides result_steps;
  int64_t count;
  int64_t size = 1;
  int64_t inner = 1;
  int64_t width;
  int64_t strips;
  int64_t chunks;
  int64_t chunk_rows;
};

/// Elements of one column, a row apart, that may hold hits for `result`.
struct Stretch {
  int64_t first;
  int64_t end;
  int64_t result;
};

struct Hit {
  int64_t place;
  int64_t result;
};

template <class T>
class Search {
 public:
  explicit Search(const IndexedExtremes& indexed)
      : planes_(indexed.x.layout->shape(), indexed.axes),
        x_(reinterpret_cast<const T*>(indexed.x.data)),
        extremes_(reinterpret_cast<const T*>(indexed.extremes.data)),
        band_index_(reinterpret_cast<const T*>(indexed.band_index.data)) {}

  /// The hits in groups, or no groups if it gave up.
  std::vector<ScratchVector<Hit>> run() const {
    const int64_t per_group = ceil_div(planes_.blocks(), 32);
    std::vector<ScratchVector<Hit>> groups(ceil_div(planes_.blocks(), per_group));
    // Scalar work on ties that the whole search may do.
    std::atomic<int64_t> budget = planes_.count * planes_.size * planes_.inner / 64;
    parallel_for(std::ssize(groups), per_group * planes_.block_elements() / 4, [&](int64_t begin, int64_t end) {
      ScratchVector<Stretch> stretches;
      for (int64_t group = begin; group < end && budget >= 0; ++group) {
        stretches.clear();
        int64_t excess = 0;
        for (int64_t index = group * per_group; index < std::min((group + 1) * per_group, planes_.blocks()); ++index) {
          excess += add_stretches(stretches, planes_.block(index));
        }
        if (excess == 0 || (budget -= excess) >= 0) groups[group] = hits_in(stretches);
      }
    });
    if (budget < 0) groups.clear();
    return groups;
  }

 private:
  static bool is_hit(T value, T extreme) { return (value == extreme) | (value != value); }

  /// Returns how many more elements they hold than a band for each result.
  int64_t add_stretches(ScratchVector<Stretch>& stretches, const Planes::Block& block) const {
    const int64_t first_result = planes_.first_result(block.plane) + block.col;
    const int64_t period = std::min(block.cols, planes_.inner);
    const T* const column_extremes = band_index_ + block.entry;
    const T* const bands = column_extremes + planes_.columns();
    int64_t rows = 0;
    for (int64_t i = 0; i < period; ++i) {
      const T extreme = extremes_[first_result + i];
      for (int64_t col = i; col < block.cols; col += period) {
        if (!is_hit(column_extremes[col], extreme)) continue;
        const bool whole = bands[col] == several_bands || extreme != extreme;
        const int64_t start = whole ? 0 : static_cast<int64_t>(bands[col]) * band_rows * planes_.width;
        const int64_t end = whole ? block.count : std::min(block.count, start + band_rows * planes_.width);
        stretches.push_back({block.first + start + col, block.first + end, first_result + i});
        rows += whole ? planes_.chunk_rows : band_rows;
      }
    }
    return std::max<int64_t>(rows - period * band_rows, 0);
  }

  ScratchVector<Hit> hits_in(std::span<const Stretch> stretches) const {
    const int64_t width = planes_.width;
    ScratchVector<Hit> hits;
    hits.reserve(stretches.size());
    for (size_t i = 0; i < stretches.size(); ++i) {
      // Each element is a cache miss, so a later stretch is fetched meanwhile.
      const Stretch& later = stretches[std::min(i + 3, stretches.size() - 1)];
      for (int64_t row = 0; row < band_rows; ++row)
        __builtin_prefetch(x_ + std::min(later.first + row * width, later.end));
      const auto [first, end, result] = stretches[i];
      for (int64_t start = first; start < end; start += 64 * width) {
        // As bits first, since a branch on each element would be mispredicted once a stretch.
        uint64_t rows = 0;
        for (int64_t row = 0; row < 64 && start + row * width < end; ++row) {
          rows |= uint64_t{is_hit(x_[start + row * width], extremes_[result])} << row;
        }
        for (; rows != 0; rows &= rows - 1) hits.push_back({start + std::countr_zero(rows) * width, result});
      }
    }
    return hits;
  }

  Planes planes_;
  const T* x_;
  const T* extremes_;
  const T* band_index_;
};

template <class T>
bool send(const Array& dx, const IndexedExtremes& indexed, const Array& gradient, bool split) {
  const std::vector<ScratchVector<Hit>> groups = Search<T>(indexed).run();
  if (groups.empty()) return false;
  int64_t hits = 0;
  for (const ScratchVector<Hit>& group : groups) hits += std::ssize(group);
  const int64_t results = gradient.layout->numel();
  ScratchVector<int64_t> counts(split && hits > results ? results : 0);
  for (size_t group = 0; group < groups.size() && !counts.empty(); ++group) {
    for (const Hit& hit : groups[group]) ++counts[hit.result];
  }
  fill(dx, 0);
  const auto* const g = reinterpret_cast<const T*>(gradient.data);
  parallel_for(std::ssize(groups), 64 * hits / std::ssize(groups), [&](int64_t begin, int64_t end) {
    for (const ScratchVector<Hit>& group : std::span(groups).subspan(begin, end - begin)) {
      for (const auto [place, result] : group) {
        reinterpret_cast<T*>(dx.data)[place] = counts.empty() ? g[result] : g[result] / static_cast<T>(counts[result]);
      }
    }
  });
  return true;
}

}  // namespace

int64_t band_index_size(const Array& x, AxisSet axes) {
  const bool floats = x.dtype == DType::float32 || x.dtype == DType::float64;
  if (!floats || !x.layout->is_contiguous() || x.layout->numel() < 2 * parallel_grain) return 0;
  const Planes planes(x.layout->shape(), axes);
  const bool pays = planes.size >= fewest_candidates && planes.size * planes.inner >= fewest_rows * planes.width;
  return pays ? 2 * planes.columns() : 0;
}

void reduce_with_band_index(Fold fold, const Array& out, const Array& band_index, const Array& x, AxisSet axes) {
  const Planes planes(x.layout->shape(), axes);
  const BandLoop find_bands = on_active_isa([&](auto isa) { return band_loop<isa>(fold, x.dtype); });
  const int64_t size = item_size(x.dtype);
  constexpr int64_t most_streams = 8;
  // The rows of a wide band are distant streams already.
  const int64_t streams = planes.width <= 256 && !cache_tuning().one_stream ? most_streams : 1;
  parallel_for(planes.blocks(), planes.block_elements(), [&](int64_t begin, int64_t end) {
    const int64_t turns = ceil_div(end - begin, streams);
    for (int64_t turn = 0; turn < turns; ++turn) {
      BandBlock blocks[most_streams];
      int64_t count = 0;
      for (int64_t index = begin + turn; index < end; index += turns) {
        const Planes::Block block = planes.block(index);
        std::byte* const extremes = band_index.data + block.entry * size;
        blocks[count++] = {x.data + block.first * size, block.count, block.cols, extremes,
                           extremes + planes.columns() * size};
      }
      find_bands(blocks, count, planes.width);
    }
  });

  Shape shape = planes.outer;
  AxisSet reduced;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axes.has(axis)) reduced.add(axis);
  }
  reduced.add(shape.size());
  shape.push_back(planes.chunks * planes.width / planes.inner);
  if (planes.inner > 1) shape.push_back(planes.inner);
  const Layout layout(shape);
  reduce({fold, x.dtype}, out, {band_index.data, x.dtype, &layout}, reduced);
}

bool send_to_extremes(const Array& dx, const IndexedExtremes& indexed, const Array& gradient, bool split) {
  return (dx.dtype == DType::float32 ? send<float> : send<double>)(dx, indexed, gradient, split);
}

}  // namespace subgrad::detail::kernels::cpu
