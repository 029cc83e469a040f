#pragma once

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/fold.hpp>

namespace subgrad::detail::kernels {

struct Reduce {
  Fold fold;
  DType compute;
  /// Divides each total before it is rounded to the output's dtype.
  double divisor = 1;
};

/// Folds `x`, which is not empty, over `axes` into the contiguous `out`. Both may have any dtype.
void reduce(const Reduce& how, const Array& out, const Array& x, AxisSet axes);

/// Each loop folds into `totals`, which has room for one more vector. `x` has contiguous rows, `pitch` >= 0 apart.
struct ReduceLoops {
  using Loop = void (*)(void* totals, const void* x, int64_t rows, int64_t cols, int64_t pitch);

  void (*start)(void* totals, int64_t count);
  Loop along_rows;
  Loop down_columns;
};
template <Isa>
ReduceLoops reduce_loops(Fold fold, DType compute);

/// Divides float64 totals, and says whether they are all finite.
template <Isa>
bool finish_totals(double* totals, int64_t count, double divisor);

}  // namespace subgrad::detail::kernels
