#include <subgrad/core/kernels/cpu/isa/exp.hpp>
#include <subgrad/core/kernels/cpu/isa/peak.hpp>
#include <subgrad/core/kernels/cpu/isa/rows.hpp>
#include <subgrad/core/kernels/cpu/nn/softmax.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class T>
[[gnu::flatten]] void forward(Softmax kind, void* destination, const void* source, int64_t rows, int64_t cols) {
  using B = Batch<T>;
  auto* const out = static_cast<T*>(destination);
  const auto* const x = static_cast<const T*>(source);
  for (int64_t index = 0; index < rows; ++index) {
    const Row<T> row(index, rows, cols);
    const B largest(row.template fold<Max>([&](int64_t col) { return row.read(x, col); }));
    const auto shifted = [&](int64_t col) { return row.read(x, col) - largest; };
    if (kind.log) {
      // The 1 of the largest element stays out of the sum, or its result would round to 0 when the rest is small.
      const B zero(T{0});
      const double ties =
          row.template fold<Sum>([&](int64_t col) { return xsimd::select(shifted(col) == zero, B(T{1}), zero); });
      const double rest = row.template fold<Sum>(
          [&](int64_t col) { return xsimd::select(shifted(col) == zero, zero, vector_exp(shifted(col))); });
      const B log_total(static_cast<T>(__builtin_log1p(ties - 1 + rest)));
      row.each([&](int64_t col) { row.write(out, col, shifted(col) - log_total); });
    } else {
      const B total(static_cast<T>(row.template fold<Sum>([&](int64_t col) {
        const B power = vector_exp(shifted(col));
        row.write(out, col, power);
        return power;
      })));
      row.each([&](int64_t col) { row.write(out, col, row.read(out, col) / total); });
    }
  }
}

template <class T>
[[gnu::flatten]] void backward(Softmax kind, void* destination, const void* result, const void* gradient, int64_t rows,
                               int64_t cols) {
  using B = Batch<T>;
  auto* const out = static_cast<T*>(destination);
  const auto* const y = static_cast<const T*>(result);
  const auto* const g = static_cast<const T*>(gradient);
  for (int64_t index = 0; index < rows; ++index) {
    const Row<T> row(index, rows, cols);
    B largest(-infinity<T>);
    const auto result_at = [&](int64_t col) {
      largest = xsimd::select(row.read(y, col) > largest, row.read(y, col), largest);
      return row.read(y, col);
    };
    if (kind.log) {
      const B total(static_cast<T>(row.template fold<Sum>([&](int64_t col) { return row.read(g, col); })));
      row.each([&](int64_t col) { row.write(out, col, row.read(g, col) - vector_exp(result_at(col)) * total); });
    } else {
      const B total(
          static_cast<T>(row.template fold<Sum>([&](int64_t col) { return row.read(g, col) * row.read(y, col); })));
      row.each([&](int64_t col) { row.write(out, col, (row.read(g, col) - total) * result_at(col)); });
    }
    settle_peak(out + index * cols, y + index * cols, cols, largest,
                static_cast<T>(kind.log ? log_softmax_peak : softmax_peak));
  }
}

}  // namespace

template <>
SoftmaxLoops softmax_loops<this_isa>(DType compute) {
  return visit_float(compute, []<class T>(T) { return SoftmaxLoops{forward<T>, backward<T>}; });
}

}  // namespace subgrad::detail::kernels::cpu
