// Min and max of 8-bit integers, which widening would make four times the work.

#include <subgrad/core/kernels/cpu/isa/folds.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class F, class T>
[[gnu::flatten]] void along_rows(void* totals, const void* source, int64_t rows, int64_t cols, int64_t pitch) {
  for (int64_t row = 0; row < rows; ++row) {
    const T* const x = static_cast<const T*>(source) + row * pitch;
    Batch<T> best(F::template neutral<T>);
    int64_t col = 0;
    for (; col + 4 * lanes<T> <= cols; col += 4 * lanes<T>) {
      best = F::combine(best, fold_column<F, 4>(x + col, lanes<T>, load<T>));
    }
    // An element may be seen twice.
    for (; col < cols; col += lanes<T>) best = F::combine(best, load(x + least(col, cols - lanes<T>)));
    T each[lanes<T>];
    store(each, best);
    T total = F::template neutral<T>;
    for (const T value : each) total = (std::is_same_v<F, Min> ? value < total : value > total) ? value : total;
    static_cast<T*>(totals)[row] = total;
  }
}

template <class F, class T>
[[gnu::flatten]] void down_columns(void* destination, const void* source, int64_t rows, int64_t cols, int64_t pitch) {
  auto* const totals = static_cast<T*>(destination);
  for (int64_t first = 0; first < rows; first += 8) {
    const T* const x = static_cast<const T*>(source) + first * pitch;
    const int64_t last = least(8, rows - first) - 1;
    for (int64_t next = 0; next < cols; next += lanes<T>) {
      const int64_t col = least(next, cols - lanes<T>);
      const Batch<T> best =
          fold_column<F, 8>(0, 1, [&](int64_t row) { return load(x + least(row, last) * pitch + col); });
      store(totals + col, first > 0 ? F::combine(best, load(totals + col)) : best);
    }
  }
}

template <class F, class T>
ReduceLoops loops() {
  return {nullptr, along_rows<F, T>, down_columns<F, T>};
}

}  // namespace

template <>
ReduceLoops byte_extreme_loops<this_isa>(Fold fold, DType dtype) {
  if (dtype == DType::int8) return fold == Fold::min ? loops<Min, int8_t>() : loops<Max, int8_t>();
  return fold == Fold::min ? loops<Min, uint8_t>() : loops<Max, uint8_t>();
}

}  // namespace subgrad::detail::kernels::cpu
