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
  int64_t offset(int64_t index) const { return (index < 0 ? index + size : index) * stride; }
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
  if (shared == axis) return scatter_add_in_order(out, source, index, axis);
  const int64_t size = source.layout->shape()[shared];
  parallel_for(size, count / size, [&](int64_t begin, int64_t end) {
    const auto part = [&](const Array& array, const Layout& layout) {
      return Array{array.data + begin * layout.strides()[shared] * item_size(array.dtype), array.dtype, &layout};
    };
    scatter_add_in_order(part(out, out.layout->narrowed(shared, end - begin)),
                         part(source, source.layout->narrowed(shared, end - begin)),
                         part(index, index.layout->narrowed(shared, end - begin)), axis);
  });
}

}  // namespace subgrad::detail::kernels::cpu
