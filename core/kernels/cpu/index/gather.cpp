#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/index/gather.hpp>
#include <subgrad/core/kernels/cpu/memory/tile_walk.hpp>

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

/// Calls `step(value, target, total)` in tiles of a source, its targets, the indices, and float64 totals for those
/// targets.
template <class Step>
void for_each_hit(std::span<const Tile> tiles, IndexedAxis targets, int64_t total_stride, Step step) {
  const Tile source = tiles[0];
  const Tile out = tiles[1];
  const Tile index = tiles[2];
  const Tile wide = tiles[3];
  const bool whole_rows =
      index.col_stride == 0 && source.col_stride == 1 && out.col_stride == 1 && wide.col_stride == 1;
  for (int64_t row = 0; row < source.rows; ++row) {
    const auto* const values = reinterpret_cast<const float*>(source.at(row, 0));
    const auto* const indices = reinterpret_cast<const int64_t*>(index.at(row, 0));
    auto* const narrow = reinterpret_cast<float*>(out.at(row, 0));
    auto* const totals = reinterpret_cast<double*>(wide.at(row, 0));
    if (whole_rows) {
      const int64_t place = targets.place(*indices);
      for (int64_t col = 0; col < source.cols; ++col)
        step(values[col], narrow[place * targets.stride + col], totals[place * total_stride + col]);
      continue;
    }
    for (int64_t col = 0; col < source.cols; ++col) {
      const int64_t place = targets.place(indices[col * index.col_stride]);
      step(values[col * source.col_stride], narrow[place * targets.stride + col * out.col_stride],
           totals[place * total_stride + col * wide.col_stride]);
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

/// Up to this many float32 values add up in order within the error bound of a sum.
constexpr int64_t longest_narrow_line = 32;

/// Takes each target that is hit to float64, adds there, and rounds it back. Only those targets are touched, so the
/// cost follows the source. A wide `out` is taken a few columns at a time, which keeps the totals small.
void scatter_add_widely(const Array& out, const Array& source, const Array& index, size_t axis) {
  const size_t last = out.layout->rank() - 1;
  const int64_t cols = axis == last ? 1 : out.shape()[last];
  const int64_t width = std::min(cols, std::max<int64_t>(16, (int64_t{1} << 16) / (out.numel() / cols)));
  const auto columns = [&](const Array& array, int64_t count) {
    return axis == last ? *array.layout : array.layout->narrowed(last, count);
  };
  parallel_for(ceil_div(cols, width), 3 * source.numel() / cols * width, [&](int64_t begin, int64_t end) {
    const Scratch room(out.numel() / cols * width * item_size(DType::float64));
    for (int64_t first = begin * width; first < std::min(cols, end * width); first += width) {
      const int64_t count = std::min(width, cols - first);
      const Layout all[] = {columns(source, count), columns(out, count), columns(index, count)};
      const Layout wide(all[1].shape());
      const Layout first_slices[] = {all[1].narrowed(axis, 1), wide.narrowed(axis, 1)};
      const auto part = [&](const Array& array, const Layout& layout) {
        return array.viewed(layout, first * layout.strides()[last]);
      };
      const Array arrays[] = {part(source, all[0]),
                              part(out, first_slices[0]),
                              part(index, all[2]),
                              {room.data(), DType::float64, &first_slices[1]}};
      const TileWalk walk(arrays);
      const auto each = [&](auto step) {
        walk.run_in_order(parallel_grain, [&](std::span<const Tile> tiles) {
          for_each_hit(tiles, {out, axis}, wide.strides()[axis], step);
        });
      };
      each([](float /*value*/, const float& target, double& total) { total = target; });
      each([](float value, const float& /*target*/, double& total) { total += value; });
      each([](float /*value*/, float& target, const double& total) { target = static_cast<float>(total); });
    }
  });
}

void scatter_add_lines(const Array& out, const Array& source, const Array& index, size_t axis) {
  const bool may_drift = out.dtype == DType::float32 && source.shape()[axis] > longest_narrow_line;
  (may_drift ? scatter_add_widely : scatter_add_in_order)(out, source, index, axis);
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
