#include <subgrad/core/kernels/isa/exp.hpp>
#include <subgrad/core/kernels/isa/rows.hpp>
#include <subgrad/core/kernels/softmax.hpp>

namespace subgrad::detail::kernels {
namespace {

template <class T>
[[gnu::flatten]] void forward(Softmax kind, void* destination, const void* source, int64_t rows, int64_t cols) {
  using B = Batch<T>;
  auto* const out = static_cast<T*>(destination);
  const auto* const x = static_cast<const T*>(source);
  for (int64_t index = 0; index < rows; ++index) {
    const Row<T> row(index, rows, cols);
    const B largest(row.template fold<Max>([&](int64_t col) { return row.read(x, col); }));
    const double total = row.template fold<Sum>([&](int64_t col) {
      const B power = vector_exp(row.read(x, col) - largest);
      row.write(out, col, power);
      return power;
    });
    if (kind == Softmax::log) {
      const B log_total(static_cast<T>(__builtin_log(total)));
      row.each([&](int64_t col) { row.write(out, col, row.read(x, col) - largest - log_total); });
    } else {
      const B divisor(static_cast<T>(total));
      row.each([&](int64_t col) { row.write(out, col, row.read(out, col) / divisor); });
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
    if (kind == Softmax::log) {
      const B total(static_cast<T>(row.template fold<Sum>([&](int64_t col) { return row.read(g, col); })));
      row.each([&](int64_t col) { row.write(out, col, row.read(g, col) - vector_exp(row.read(y, col)) * total); });
    } else {
      const B total(
          static_cast<T>(row.template fold<Sum>([&](int64_t col) { return row.read(g, col) * row.read(y, col); })));
      row.each([&](int64_t col) { row.write(out, col, (row.read(g, col) - total) * row.read(y, col)); });
    }
  }
}

}  // namespace

template <>
SoftmaxLoops softmax_loops<this_isa>(DType compute) {
  return visit_float(compute, []<class T>(T) { return SoftmaxLoops{forward<T>, backward<T>}; });
}

}  // namespace subgrad::detail::kernels
