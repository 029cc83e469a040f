#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/index/gather.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>
#include <subgrad/core/kernels/cpu/memory/tile_walk.hpp>
#include <subgrad/core/kernels/cpu/scratch.hpp>

#include <algorithm>
#include <array>
#include <cstring>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The axis that indices step along.
struct IndexedAxis {
  int64_t size;
  int64_t stride;

  IndexedAxis(const Array& array, size_t axis)
      : size(array.layout->shape()[axis]), stride(array.layout->strides()[axis]) {}
  int64_t place(int64_t index) const { return index < 0 ? index + size : index; }
  int64_t offset(int64_t index) const { return place(index) * stride; }
};

/// Calls `each(plain, indexed)` on the pairs of elements in tiles of a plain array, an indexed one and the indices.
/// A long contiguous row under a single index, such as an embedding's, goes whole to `each_row(plain, indexed, count)`.
template <class T, class Each, class EachRow>
void for_each_pair(std::span<const Tile> tiles, IndexedAxis axis, Each each, EachRow each_row) {
  const Tile plain = tiles[0];
  const Tile indexed = tiles[1];
  const Tile index = tiles[2];
  const bool whole_rows = index.col_stride == 0 && plain.col_stride == 1 && indexed.col_stride == 1 && plain.cols >= 16;
  for (int64_t row = 0; row < plain.rows; ++row) {
    T* const first = reinterpret_cast<T*>(plain.at(row, 0));
    T* const second = reinterpret_cast<T*>(indexed.at(row, 0));
    const auto* const indices = reinterpret_cast<const int64_t*>(index.at(row, 0));
    if (whole_rows) {
      each_row(first, second + axis.offset(*indices), plain.cols);
      continue;
    }
    for (int64_t col = 0; col < plain.cols; ++col) {
      each(first[col * plain.col_stride],
           second[col * indexed.col_stride + axis.offset(indices[col * index.col_stride])]);
    }
  }
}

template <class T>
void add_tiles(std::span<const Tile> tiles, IndexedAxis axis, MapLoop add) {
  for_each_pair<T>(
      tiles, axis, [](const T& source, T& out) { out += source; },
      [&](const T* source, T* out, int64_t count) {
        const MapInput inputs[] = {{out, false}, {source, false}};
        add(out, inputs, count);
      });
}

void scatter_add_in_order(const Array& out, const Array& source, const Array& index, size_t axis) {
  const Layout first_slice = out.layout->narrowed(axis, 1);
  const Array arrays[] = {source, {out.data, out.dtype, &first_slice}, index};
  const MapLoop add = map_kernel(Elementwise::add, out.dtype).loop;
  // Unsigned, so that overflow wraps.
  const auto run = out.dtype == DType::float32   ? add_tiles<float>
                   : out.dtype == DType::float64 ? add_tiles<double>
                   : out.dtype == DType::int32   ? add_tiles<uint32_t>
                                                 : add_tiles<uint64_t>;
  TileWalk(arrays).run_in_order(parallel_grain, [&](std::span<const Tile> tiles) { run(tiles, {out, axis}, add); });
}

template <class T>
T& element(const Tile& tile, int64_t row, int64_t col, int64_t further = 0) {
  return reinterpret_cast<T*>(tile.data)[row * tile.row_stride + col * tile.col_stride + further];
}

/// Up to this many float32 values add up in order within the error bound of a sum.
constexpr int64_t longest_narrow_line = 32;

/// Adds in a float64 twin of `out`. If the source is the smaller, only the targets that it hits are touched.
void scatter_add_widely(const Array& out, const Array& source, const Array& index, size_t axis) {
  const Temporary wide(out.shape(), DType::float64);
  const Layout first_slices[] = {out.layout->narrowed(axis, 1), wide.array().layout->narrowed(axis, 1)};
  const Array arrays[] = {source, out.viewed(first_slices[0]), index, wide.array().viewed(first_slices[1])};
  const IndexedAxis targets(out, axis);
  const int64_t total_stride = wide.array().layout->strides()[axis];
  const auto for_each_hit = [&](auto step) {
    TileWalk(arrays).run_in_order(parallel_grain, [&](std::span<const Tile> tiles) {
      const auto [values, narrow, indices, totals] = std::array{tiles[0], tiles[1], tiles[2], tiles[3]};
      for (int64_t row = 0; row < values.rows; ++row) {
        for (int64_t col = 0; col < values.cols; ++col) {
          const int64_t place = targets.place(element<int64_t>(indices, row, col));
          step(element<float>(values, row, col), element<float>(narrow, row, col, place * targets.stride),
               element<double>(totals, row, col, place * total_stride));
        }
      }
    });
  };
  const bool is_sparse = out.numel() > 4 * source.numel();
  is_sparse ? for_each_hit([](float /*value*/, const float& target, double& total) { total = target; })
            : copy(wide, out);
  for_each_hit([](float value, const float& /*target*/, double& total) { total += value; });
  is_sparse
      ? for_each_hit([](float /*value*/, float& target, const double& total) { target = static_cast<float>(total); })
      : copy(out, wide);
}

/// The same for contiguous arrays in which each index moves a whole row of `cols`, as an embedding's does. The rows are
/// grouped by their targets, so one row of totals is enough.
void scatter_add_rows(const Array& out, const Array& source, const Array& index, size_t axis, int64_t cols) {
  const IndexedAxis targets(out, axis);
  const int64_t count = source.shape()[axis];
  ScratchVector<std::pair<int64_t, int64_t>> hits(count);
  for (int64_t j = 0; j < count; ++j)
    hits[j] = {targets.place(reinterpret_cast<const int64_t*>(index.data)[j * index.layout->strides()[axis]]), j};
  std::sort(hits.begin(), hits.end());

  const auto starts_group = [&](int64_t i) { return i == 0 || i == count || hits[i].first != hits[i - 1].first; };
  const AddRowsLoop add_rows = on_active_isa([](auto isa) { return add_rows_loop<isa>(); });
  parallel_for(count, 2 * cols, [&](int64_t begin, int64_t end) {
    ScratchVector<const float*> rows;
    while (begin < end && !starts_group(begin)) ++begin;
    for (int64_t i = begin; i < end; rows.clear()) {
      float* const target = reinterpret_cast<float*>(out.data) + hits[i].first * cols;
      do {
        rows.push_back(reinterpret_cast<const float*>(source.data) + hits[i].second * cols);
      } while (!starts_group(++i));
      add_rows(target, rows.data(), std::ssize(rows), cols);
    }
  });
}

void scatter_add_lines(const Array& out, const Array& source, const Array& index, size_t axis) {
  const int64_t count = source.shape()[axis];
  if (out.dtype != DType::float32 || count <= longest_narrow_line)
    return scatter_add_in_order(out, source, index, axis);
  const AroundAxis whole = around_axis(out.shape(), axis);
  const bool moves_rows = whole.outer == 1 && index.layout->narrowed(axis, 1).without_repeats().numel() == 1 &&
                          out.layout->is_contiguous() && source.layout->is_contiguous();
  // Sorting pays if the rows are long, or if a twin would be huge beside the source.
  if (moves_rows && (whole.inner >= 32 || whole.size > 256 * count))
    return scatter_add_rows(out, source, index, axis, whole.inner);
  scatter_add_widely(out, source, index, axis);
}

}  // namespace

void gather(const Array& out, const Array& x, const Array& index, size_t axis) {
  if (out.layout->numel() == 0) return;
  const Layout first_slice = x.layout->narrowed(axis, 1);
  const Array arrays[] = {out, {x.data, x.dtype, &first_slice}, index};
  TileWalk(arrays).run(parallel_grain / 4, [&](std::span<const Tile> tiles) {
    visit_dtype(x.dtype, [&]<class T>(T) {
      for_each_pair<T>(
          tiles, {x, axis}, [](T& to, const T& from) { to = from; },
          [](T* to, const T* from, int64_t count) { std::memcpy(to, from, count * sizeof(T)); });
    });
  });
}

void scatter_add(const Array& out, const Array& source, const Array& index, size_t axis) {
  const int64_t count = source.layout->numel();
  if (count == 0) return;
  // Elements that differ in an earlier axis never meet, so the threads share the first such axis.
  size_t shared = 0;
  while (shared < axis && source.layout->shape()[shared] == 1) ++shared;
  if (shared == axis) return scatter_add_lines(out, source, index, axis);
  const int64_t size = source.layout->shape()[shared];
  const int64_t step = std::max<int64_t>(parallel_grain / (out.numel() / size), 1);  // keeps the float64 totals small
  parallel_for(size, count / size, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += step) {
      const auto part = [&](const Array& array, const Layout& layout) {
        return array.viewed(layout, first * layout.strides()[shared]);
      };
      const auto cut = [&](const Array& array) { return array.layout->narrowed(shared, std::min(step, end - first)); };
      scatter_add_lines(part(out, cut(out)), part(source, cut(source)), part(index, cut(index)), axis);
    }
  });
}

}  // namespace subgrad::detail::kernels::cpu
