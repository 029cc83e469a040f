#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/index/gather.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>
#include <subgrad/core/kernels/cpu/memory/tile_walk.hpp>
#include <subgrad/core/kernels/cpu/scratch.hpp>
#include <subgrad/core/kernels/window.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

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
  const bool is_one_line =
      index.col_stride == 1 && plain.col_stride == 1 && indexed.col_stride == 0 && axis.stride == 1;
  for (int64_t row = 0; row < plain.rows; ++row) {
    T* const first = reinterpret_cast<T*>(plain.at(row, 0));
    T* const second = reinterpret_cast<T*>(indexed.at(row, 0));
    const auto* const indices = reinterpret_cast<const int64_t*>(index.at(row, 0));
    if (whole_rows) {
      each_row(first, second + axis.offset(*indices), plain.cols);
    } else if (is_one_line) {
      for (int64_t col = 0; col < plain.cols; ++col) each(first[col], second[axis.place(indices[col])]);
    } else {
      for (int64_t col = 0; col < plain.cols; ++col) {
        each(first[col * plain.col_stride],
             second[col * indexed.col_stride + axis.offset(indices[col * index.col_stride])]);
      }
    }
  }
}

MapKernel kernel_of(Fold fold, DType dtype) {
  constexpr Elementwise ops[] = {Elementwise::add, Elementwise::minimum, Elementwise::maximum, Elementwise::mul};
  return map_kernel(ops[static_cast<int>(fold)], dtype);
}

/// What that loop gives for one pair: integers wrap, a NaN wins an extreme, and -0 is below +0.
template <Fold F, class T>
T folded(T total, T value) {
  if constexpr (F == Fold::sum || F == Fold::product) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    const auto a = static_cast<Wrapping>(total);
    const auto b = static_cast<Wrapping>(value);
    return static_cast<T>(F == Fold::sum ? a + b : a * b);
  } else {
    if constexpr (std::is_floating_point_v<T>) {
      if (!std::islessgreater(value, total)) [[unlikely]]
        return value != total ? value + total : std::signbit(value) == (F == Fold::min) ? value : total;
    }
    return F == Fold::min ? std::min(total, value) : std::max(total, value);
  }
}

template <Fold F, class T>
void fold_tiles(std::span<const Tile> tiles, IndexedAxis axis, MapLoop loop) {
  for_each_pair<T>(
      tiles, axis, [](const T& source, T& out) { out = folded<F>(out, source); },
      [&](const T* source, T* out, int64_t count) {
        const MapInput inputs[] = {{out, false}, {source, false}};
        loop(out, inputs, count);
      });
}

template <class T>
void put_tiles(std::span<const Tile> tiles, IndexedAxis axis, MapLoop /*loop*/) {
  for_each_pair<T>(
      tiles, axis, [](const T& source, T& out) { out = source; },
      [](const T* source, T* out, int64_t count) { std::memcpy(out, source, count * sizeof(T)); });
}

using TileLoop = void (*)(std::span<const Tile>, IndexedAxis, MapLoop);

TileLoop tile_loop(std::optional<Fold> fold, DType dtype) {
  if (!fold) {
    constexpr TileLoop loops[] = {put_tiles<uint8_t>, put_tiles<uint16_t>, put_tiles<uint32_t>, put_tiles<uint64_t>};
    return loops[std::countr_zero(static_cast<unsigned>(item_size(dtype)))];
  }
  const auto loop_for = [&]<class T>(T) {
    constexpr TileLoop loops[] = {fold_tiles<Fold::sum, T>, fold_tiles<Fold::min, T>, fold_tiles<Fold::max, T>,
                                  fold_tiles<Fold::product, T>};
    return loops[static_cast<int>(*fold)];
  };
  if (is_floating(dtype)) return dtype == DType::float32 ? loop_for(float{}) : loop_for(double{});
  return dtype == DType::int32 ? loop_for(int32_t{}) : loop_for(int64_t{});
}

void scatter_in_order(const Scatter& kernel, const Array& out, const Array& source, const Array& index) {
  const Layout first_slice = out.layout->narrowed(kernel.axis, 1);
  const Array arrays[] = {source, {out.data, out.dtype, &first_slice}, index};
  const MapLoop loop = kernel.fold ? kernel_of(*kernel.fold, out.dtype).loop : nullptr;
  const TileLoop run = tile_loop(kernel.fold, out.dtype);
  TileWalk(arrays).run_in_order(parallel_grain, [&](std::span<const Tile> tiles) {
    run(tiles, {out, kernel.axis}, loop);
  });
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

struct Hit {
  int64_t target;
  int64_t row;
};

/// The `count` rows of a source in the order of their targets, and of one target in their own order.
ScratchVector<Hit> hits_by_target(const Array& index, size_t axis, int64_t count, IndexedAxis targets) {
  const auto target_of = [&, stride = index.layout->strides()[axis]](int64_t row) {
    return targets.place(reinterpret_cast<const int64_t*>(index.data)[row * stride]);
  };
  ScratchVector<Hit> hits(count);
  if (targets.size > 16 * count) {
    for (int64_t row = 0; row < count; ++row) hits[row] = {target_of(row), row};
    std::ranges::sort(hits, {}, [](const Hit& hit) { return std::pair(hit.target, hit.row); });
    return hits;
  }
  // A counting sort.
  ScratchVector<int64_t> next(targets.size);
  for (int64_t row = 0; row < count; ++row) ++next[target_of(row)];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), int64_t{0});
  for (int64_t row = 0; row < count; ++row) hits[next[target_of(row)]++] = {target_of(row), row};
  return hits;
}

/// For contiguous arrays in which each index moves a whole row of `cols`, as an embedding's does. The rows are grouped
/// by their targets, so threads can share them, and a float32 sum needs only one row of wider totals.
void scatter_rows(const Scatter& kernel, const Array& out, const Array& source, const Array& index, int64_t cols) {
  const int64_t count = source.shape()[kernel.axis];
  const ScratchVector<Hit> hits = hits_by_target(index, kernel.axis, count, {out, kernel.axis});
  const auto starts_group = [&](int64_t i) { return i == 0 || i == count || hits[i].target != hits[i - 1].target; };
  const int64_t row_bytes = cols * item_size(out.dtype);
  // Short rows in no order would each wait for memory, so they are asked for this many rows ahead.
  constexpr int64_t lead = 16;
  const auto fetch_row = [&](int64_t i) {
    const std::byte* const ahead = source.data + hits[std::min(i + lead, count - 1)].row * row_bytes;
    for (int64_t byte = 0; byte < std::min<int64_t>(row_bytes, 512); byte += 64) __builtin_prefetch(ahead + byte);
    return source.data + hits[i].row * row_bytes;
  };
  const bool adds_widely = kernel.fold == Fold::sum && out.dtype == DType::float32;
  const AddRowsLoop add_rows = on_active_isa([](auto isa) { return add_rows_loop<isa>(); });
  const MapLoop loop = kernel_of(kernel.fold.value(), out.dtype).loop;
  parallel_for(count, 2 * cols, [&](int64_t begin, int64_t end) {
    ScratchVector<const float*> rows;
    while (begin < end && !starts_group(begin)) ++begin;
    for (int64_t i = begin; i < end; rows.clear()) {
      std::byte* const target = out.data + hits[i].target * row_bytes;
      do {
        const MapInput inputs[] = {{target, false}, {fetch_row(i), false}};
        adds_widely ? rows.push_back(static_cast<const float*>(inputs[1].data))
                    : static_cast<void>(loop(target, inputs, cols));
      } while (!starts_group(++i));
      if (adds_widely) add_rows(reinterpret_cast<float*>(target), rows.data(), std::ssize(rows), cols);
    }
  });
}

/// Cuts the source into `pieces` along the axis, so that threads can fold each into a twin of `out`. A piece of a sum
/// starts from nothing, and one of an extreme from `out`, which may count twice.
void scatter_in_pieces(const Scatter& kernel, const Array& out, const Array& source, const Array& index,
                       int64_t pieces) {
  const size_t axis = kernel.axis;
  const int64_t length = ceil_div(source.shape()[axis], pieces);
  const bool adds = kernel.fold == Fold::sum;
  const Temporary twins({pieces, out.numel()}, out.dtype);
  const Layout one(out.shape());
  const auto twin = [&](int64_t i) { return twins.array().viewed(one, i * out.numel()); };
  parallel_for(pieces, source.numel() / pieces, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Interval own = piece(i, length, source.shape()[axis]);
      const Layout cuts[] = {source.layout->narrowed(axis, own.size()), index.layout->narrowed(axis, own.size())};
      const Array values = source.viewed(cuts[0], own.begin * cuts[0].strides()[axis]);
      const Array places = index.viewed(cuts[1], own.begin * cuts[1].strides()[axis]);
      adds ? fill(twin(i), -0.0) : copy(twin(i), out);
      adds&& out.dtype == DType::float32 ? scatter_add_widely(twin(i), values, places, axis)
                                         : scatter_in_order(kernel, twin(i), values, places);
    }
  });
  for (int64_t i = 0; i < pieces; ++i) {
    const Array inputs[] = {out, twin(i)};
    map(kernel_of(kernel.fold.value(), out.dtype), out, inputs);
  }
}

void scatter_lines(const Scatter& kernel, const Array& out, const Array& source, const Array& index) {
  const size_t axis = kernel.axis;
  const int64_t count = source.shape()[axis];
  if (!kernel.fold || count <= longest_narrow_line) return scatter_in_order(kernel, out, source, index);
  const bool adds_widely = kernel.fold == Fold::sum && out.dtype == DType::float32;
  const AroundAxis whole = around_axis(out.shape(), axis);
  const bool moves_rows = whole.outer == 1 && index.layout->narrowed(axis, 1).stored_numel() == 1 &&
                          out.layout->is_contiguous() && source.layout->is_contiguous();
  // Grouping pays if the rows are long, or if a twin would be huge beside the source.
  if (moves_rows && (whole.inner >= 16 || (adds_widely && whole.size > 256 * count)))
    return scatter_rows(kernel, out, source, index, whole.inner);
  // The pieces depend on the sizes alone, and are few enough to be added in float32.
  const int64_t pieces =
      std::min({source.numel() / parallel_grain, source.numel() / (16 * out.numel()), count / 32, int64_t{16}});
  if (pieces > 1 && kernel.fold != Fold::product) return scatter_in_pieces(kernel, out, source, index, pieces);
  adds_widely ? scatter_add_widely(out, source, index, axis) : scatter_in_order(kernel, out, source, index);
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

void scatter(const Scatter& kernel, const Array& out, const Array& source, const Array& index) {
  const size_t axis = kernel.axis;
  const int64_t count = source.layout->numel();
  if (count == 0) return;
  // Elements that differ in an earlier axis never meet, so the threads share the first such axis.
  size_t shared = 0;
  while (shared < axis && source.layout->shape()[shared] == 1) ++shared;
  if (shared == axis) return scatter_lines(kernel, out, source, index);
  const int64_t size = source.layout->shape()[shared];
  const int64_t step = std::max<int64_t>(parallel_grain / (out.numel() / size), 1);  // keeps the float64 totals small
  parallel_for(size, count / size, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += step) {
      const auto part = [&](const Array& array, const Layout& layout) {
        return array.viewed(layout, first * layout.strides()[shared]);
      };
      const auto cut = [&](const Array& array) { return array.layout->narrowed(shared, std::min(step, end - first)); };
      scatter_lines(kernel, part(out, cut(out)), part(source, cut(source)), part(index, cut(index)));
    }
  });
}

}  // namespace subgrad::detail::kernels::cpu
