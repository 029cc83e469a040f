#pragma once

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/dtype.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/fused_calls.hpp>

#include <cstdint>

namespace subgrad::detail::kernels::cpu {

/// The dtype of running totals. A float32 sum is added up in short float32 blocks, whose sums are carried in float64:
/// no term meets more than 24 float32 roundings, which bounds the error by 1.5e-6 of the terms' magnitudes.
constexpr DType total_dtype(Fold fold, DType compute) {
  return fold == Fold::sum && compute == DType::float32 ? DType::float64 : compute;
}

struct Folding {
  Fold fold;
  DType compute;
  /// Divides each total before it is rounded to the output's dtype.
  double divisor = 1;
};

/// Folds `x`, which is not empty, over `axes` into the contiguous `out`. Both may have any dtype.
void reduce(const Folding& how, const Array& out, const Array& x, AxisSet axes);

// The calls `EuclideanNorm` and `ExpExcess`.
void euclidean_norm(const EuclideanNorm& kernel, const Array& out, const Array& x);
void exp_excess(const Array& out, std::span<const Array> inputs, AxisSet axes);

/// Each loop folds into `totals`, which has room for one more vector. `x` has contiguous rows, `pitch` >= 0 apart.
struct ReduceLoops {
  using Loop = void (*)(void* totals, const void* x, int64_t rows, int64_t cols, int64_t pitch);

  void (*start)(void* totals, int64_t count);
  Loop along_rows;
  Loop down_columns;
  /// Sets `cols` totals for each of `planes`, which are `gap` >= 0 apart and have at most `small_plane_rows`.
  void (*down_small_planes)(void* totals, const void* x, int64_t planes, int64_t gap, int64_t rows, int64_t cols,
                            int64_t pitch) = nullptr;
};
inline constexpr int64_t small_plane_rows = 32;
template <Isa>
ReduceLoops reduce_loops(Fold fold, DType compute);

/// For min and max of `int8` and `uint8`, on rows of `shortest_byte_row` or more. These loops set their totals, which
/// have that dtype, and need no start.
template <Isa>
ReduceLoops byte_extreme_loops(Fold fold, DType dtype);
inline constexpr int64_t shortest_byte_row = 64;

/// Divides float64 totals, and says whether they are all finite. Unless `exact`, the last bit may be off.
template <Isa>
bool finish_totals(double* totals, int64_t count, double divisor, bool exact);

}  // namespace subgrad::detail::kernels::cpu
