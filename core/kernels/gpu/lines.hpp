#pragma once

// What reductions and scans share: lines of elements, and how work-groups divide them.

#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/gpu/program.hpp>

#include <bit>

namespace subgrad::detail::kernels::gpu {

inline int64_t power_of_two_from(int64_t count) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(count)); }

/// Eight work-groups for each of an H100's 132 multiprocessors. It is the same on every device, since the way that a
/// sum is cut decides its bits.
inline constexpr int64_t wanted_groups = 8 * 132;
/// The most bytes in a `Total` of source/folds.cl.
inline constexpr int64_t total_bytes = 16;

/// A shape seen as lines, which run along some of its axes, and several arrays that broadcast to it.
struct Lines {
  Lines(const Shape& shape, AxisSet axes, const Ints& order, std::span<const Array> arrays)
      : across(shape, axes_except(shape.size(), axes), arrays), along(shape, order, arrays) {}
  Lines(const Shape& shape, size_t axis, std::span<const Array> arrays)
      : Lines(shape, only_axis(axis), {static_cast<int64_t>(axis)}, arrays) {}

  /// The offset of element j of a line, in one of the arrays.
  std::string offset(Program& program, size_t array, std::string_view line = "line", std::string_view j = "j");
  /// Whether, in the first array, the next element of a line is nearer than the next line.
  bool run_along_rows() const;

  Walk across;
  Walk along;
};

/// How lines are shared among work-groups and their items; see `Place` in source/folds.cl.
struct Tiling {
  /// Each item takes `items` elements at a time.
  Tiling(int64_t lines, int64_t length, bool along_rows, int64_t items);

  /// Cuts the lines into at most `most` chunks, each a multiple of `items` for every lane, if that adds wanted groups.
  void split(int64_t most);

  int64_t tiles() const { return ceil_div(lines, group_size / lanes); }
  int64_t splits() const { return ceil_div(length, chunk); }
  int64_t groups() const { return tiles() * splits(); }
  /// Bytes for the total of each chunk.
  int64_t partial_bytes() const { return splits() > 1 ? lines * splits() * total_bytes : 0; }

  void define(Program& program, Fold fold) const;

  int64_t lines;
  int64_t length;
  bool along_rows;
  int64_t items;
  int64_t lanes;
  int64_t chunk = length;
};

/// Leaves the total of each chunk of the first array of `lines`, which is `x`, in `partials`.
void total_chunks(GpuBackend& gpu, Fold fold, const Array& x, const Lines& lines, const Tiling& tiling,
                  const Array& partials);

}  // namespace subgrad::detail::kernels::gpu
