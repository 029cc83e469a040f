// These loops wait for memory or move single elements, so they are not compiled for each instruction set.

#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/index/resample.hpp>
#include <subgrad/core/kernels/cpu/scratch.hpp>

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
  if (end - k == 1 && matrix.weights[k] == 1) return void(std::copy_n(x + matrix.places[k] * pitch, count, out));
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
SparseMatrix<T> matrix_in(std::span<const Array> arrays, int64_t cols) {
  return {arrays[0].numel() - 1, cols, reinterpret_cast<const int64_t*>(arrays[0].data),
          reinterpret_cast<const int64_t*>(arrays[1].data), reinterpret_cast<const T*>(arrays[2].data)};
}

/// Both axes of images in one pass, so that only one row lies between the two.
template <class T>
void resample_images(const SparseMatrix<T>& down, const SparseMatrix<T>& across, AroundAxis shape, T* out, const T* x) {
  const int64_t channels = shape.inner / across.cols;
  const int64_t new_row = across.rows * channels;
  parallel_for(shape.outer * down.rows, shape.inner + new_row, [&](int64_t begin, int64_t end) {
    ScratchVector<T> between(shape.inner);
    for (int64_t index = begin; index < end; ++index) {
      resample_across(down, index % down.rows, between.data(), x + index / down.rows * down.cols * shape.inner,
                      shape.inner, shape.inner);
      for (int64_t col = 0; col < across.rows; ++col)
        resample_across(across, col, out + index * new_row + col * channels, between.data(), channels, channels);
    }
  });
}

template <class T>
void resample_as(const Resample& kernel, const Array& result, std::span<const Array> inputs) {
  const AroundAxis shape = kernel.shape;
  const SparseMatrix<T> matrix = matrix_in<T>(inputs.subspan(1), shape.size);
  T* const out = reinterpret_cast<T*>(result.data);
  const T* const x = reinterpret_cast<const T*>(inputs[0].data);
  if (kernel.next_size > 0)
    return resample_images(matrix, matrix_in<T>(inputs.subspan(4), kernel.next_size), shape, out, x);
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
  (out.dtype == DType::float32 ? resample_as<float> : resample_as<double>)(kernel, out, inputs);
}

}  // namespace subgrad::detail::kernels::cpu
