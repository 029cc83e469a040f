// These loops wait for memory or move single elements, so they are not compiled for each instruction set.

#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/index/resample.hpp>

#include <algorithm>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class T>
struct SparseMatrix {
  int64_t rows;
  int64_t cols;
  const int64_t* starts;
  const int64_t* places;
  const T* weights;
};

/// `Count` contiguous lines at once, which share the work of reading the matrix.
template <int Count, class T>
void resample_lines(const SparseMatrix<T> matrix, T* out, const T* x) {
  for (int64_t row = 0; row < matrix.rows; ++row) {
    const int64_t first = matrix.starts[row];
    const int64_t end = matrix.starts[row + 1];
    T totals[Count];
    std::fill_n(totals, Count, first < end ? -T{0} : T{0});  // -0 is the zero that leaves every first term as it is
    for (int64_t k = first; k < end; ++k) {
      const T* const column = x + matrix.places[k];
      for (int line = 0; line < Count; ++line) totals[line] += matrix.weights[k] * column[line * matrix.cols];
    }
    for (int line = 0; line < Count; ++line) out[line * matrix.rows + row] = totals[line];
  }
}

/// One row of the matrix, for `count` lines that lie side by side. Their elements are `pitch` apart.
template <class T>
void resample_across(const SparseMatrix<T>& matrix, int64_t row, T* __restrict out, const T* x, int64_t pitch,
                     int64_t count) {
  int64_t k = matrix.starts[row];
  const int64_t end = matrix.starts[row + 1];
  if (k == end) return std::fill(out, out + count, T{0});
  const auto term = [&](int64_t tap) {
    return [source = x + matrix.places[tap] * pitch, weight = matrix.weights[tap]](int64_t i) {
      return weight * source[i];
    };
  };
  const auto first = term(k++);
  if ((end - k) % 2 == 0) {
    for (int64_t i = 0; i < count; ++i) out[i] = first(i);
  } else {
    const auto second = term(k++);
    for (int64_t i = 0; i < count; ++i) out[i] = first(i) + second(i);
  }
  for (; k < end; k += 2) {
    const auto one = term(k);
    const auto other = term(k + 1);
    for (int64_t i = 0; i < count; ++i) out[i] += one(i) + other(i);
  }
}

template <class T>
void resample_as(AroundAxis shape, const Array& result, std::span<const Array> inputs) {
  const SparseMatrix<T> matrix{inputs[1].numel() - 1, shape.size, reinterpret_cast<const int64_t*>(inputs[1].data),
                               reinterpret_cast<const int64_t*>(inputs[2].data),
                               reinterpret_cast<const T*>(inputs[3].data)};
  T* const out = reinterpret_cast<T*>(result.data);
  const T* const x = reinterpret_cast<const T*>(inputs[0].data);
  const int64_t work = matrix.rows + matrix.starts[matrix.rows];
  if (shape.inner == 1) {
    constexpr int together = 8;
    return parallel_for(shape.outer, work, [&](int64_t line, int64_t end) {
      for (; line + together <= end; line += together)
        resample_lines<together>(matrix, out + line * matrix.rows, x + line * matrix.cols);
      for (; line < end; ++line) resample_lines<1>(matrix, out + line * matrix.rows, x + line * matrix.cols);
    });
  }
  constexpr int64_t piece_size = 2048;  // its totals stay in the first-level cache
  parallel_for(shape.outer * matrix.rows, shape.inner * (work / matrix.rows), [&](int64_t begin, int64_t end) {
    int64_t row = begin % matrix.rows;
    const T* slab = x + begin / matrix.rows * matrix.cols * shape.inner;
    for (int64_t index = begin; index < end; ++index) {
      for (int64_t i = 0; i < shape.inner; i += piece_size) {
        resample_across(matrix, row, out + index * shape.inner + i, slab + i, shape.inner,
                        std::min(piece_size, shape.inner - i));
      }
      if (++row < matrix.rows) continue;
      row = 0;
      slab += matrix.cols * shape.inner;
    }
  });
}

}  // namespace

void resample(const Resample& kernel, const Array& out, std::span<const Array> inputs) {
  (out.dtype == DType::float32 ? resample_as<float> : resample_as<double>)(kernel.shape, out, inputs);
}

}  // namespace subgrad::detail::kernels::cpu
