#pragma once

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/base/small_vector.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/cpu/memory/tile.hpp>

#include <array>
#include <span>

namespace subgrad::detail::kernels::cpu {

/// Walks several arrays together, a tile at a time. The first gives the shape, and the others broadcast to it.
/// Axes that step evenly in all of them are merged, so that rows are as long as they can be.
class TileWalk {
 public:
  static constexpr size_t max_arrays = 5;
  using Body = FunctionRef<void(std::span<const Tile>)>;

  /// Whether the body takes tiles with a `period`. Those let two short last axes make one row, though an input repeats
  /// along the first of them, as in [n, 4, 3] * [n, 1, 3].
  enum class Periods : uint8_t { refused, accepted };

  /// The first array must not be empty.
  explicit TileWalk(std::span<const Array> arrays, Periods periods = Periods::refused);

  int64_t cols() const { return cols_.size; }
  int64_t col_stride(size_t array) const { return cols_.strides[array]; }
  bool has_periods() const { return periods_ != decltype(periods_){}; }

  /// Calls `body` on threads, with one tile of each array. A tile holds at most `limit` elements, each of which
  /// counts as `cost` elements of plain streaming work.
  void run(int64_t limit, Body body, int64_t cost = 1) const;
  /// Likewise on this thread, going up each axis.
  void run_in_order(int64_t limit, Body body) const;

 private:
  struct Axis {
    int64_t size = 1;
    std::array<int64_t, max_arrays> strides{};
  };
  struct Grid;

  void merge_axes();
  void join_small_planes();
  Axis take_row_axis();
  Grid grid(int64_t limit) const;
  void run_range(const Grid& grid, int64_t begin, int64_t end, Body body) const;

  std::span<const Array> arrays_;
  SmallVector<Axis, 6> outer_;
  Axis rows_;
  Axis cols_;
  std::array<int64_t, max_arrays> periods_{};
  bool transposed_ = false;
};

}  // namespace subgrad::detail::kernels::cpu
