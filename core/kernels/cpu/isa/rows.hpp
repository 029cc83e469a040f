#pragma once

#include <subgrad/core/kernels/cpu/isa/folds.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

/// `x` with a zero in that lane, if there is one.
template <class T>
Batch<T> without_lane(Batch<T> x, int64_t lane) {
  using Index = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  Raw<Index> numbers{};
  for (int i = 0; i < lanes<T>; ++i) numbers[i] = i;
  return from_raw<T>(numbers == static_cast<Index>(lane) ? Raw<T>{} : raw(x));
}

/// One row of dense [rows, cols] arrays, for kernels that make several passes over each row while it is in cache.
/// The rows must be taken in order, and outputs must not overlap inputs: a row's last vector spills into the next row.
template <class T>
class Row {
 public:
  Row(int64_t row, int64_t rows, int64_t cols) : first_(row * cols), cols_(cols), end_(rows * cols) {}

  Batch<T> read(const T* array, int64_t col) const { return load_before(array + first_ + col, array + end_); }
  void write(T* array, int64_t col, Batch<T> x) const { store_before(array + first_ + col, x, array + end_); }

  /// Calls `f(col)` for each vector.
  template <class Each>
  void each(Each f) const {
    for (int64_t col = 0; col < cols_; col += lanes<T>) f(col);
  }

  /// The fold of the vectors that `f(col)` returns, less the lanes past the row. It is as accurate as a reduction.
  template <class F, class Each>
  auto fold(Each f) const {
    const Batch<T> neutral(F::template neutral<T>);
    RunningTotal<F, T> total;
    int64_t col = 0;
    while (col < cols_) {
      Batch<T> block = neutral;
      const int64_t stop = least(cols_, col + 16 * lanes<T>);
      for (; col + lanes<T> <= stop; col += lanes<T>) block = F::combine(block, f(col));
      if (col < stop) {
        block = F::combine(block, xsimd::select(first_lanes<T>(stop - col), f(col), neutral));
        col = stop;
      }
      total.add(block);
    }
    return total.value();
  }

 private:
  int64_t first_;
  int64_t cols_;
  int64_t end_;
};

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
