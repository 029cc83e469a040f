#pragma once

#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/calls.hpp>
#include <subgrad/core/kernels/cpu/linalg/extras.hpp>

namespace subgrad::detail::kernels::cpu {

/// A matrix stored by rows, or if `transposed` by columns, that lie `pitch` elements apart.
struct Matrix {
  const void* data;
  DType dtype;
  int64_t pitch;
  bool transposed = false;

  const std::byte* at(int64_t row, int64_t col) const {
    return static_cast<const std::byte*>(data) +
           (transposed ? col * pitch + row : row * pitch + col) * item_size(dtype);
  }
  /// The part from that element on.
  Matrix from(int64_t row, int64_t col) const { return {at(row, col), dtype, pitch, transposed}; }
  Matrix transpose() const { return {data, dtype, pitch, !transposed}; }
};

/// out[m, n] = a[m, k] b[k, n], or that added to `out`. No size is 0. `out` has the compute dtype `dtype`, and the
/// factors are as for the call `NarrowMatmul`.
struct Gemm {
  DType dtype;
  int64_t m;
  int64_t n;
  int64_t k;
  void* out;
  int64_t out_pitch;
  Matrix a;
  Matrix b;
  bool accumulate = false;
  /// Null, or without `accumulate`, `n` contiguous elements of `dtype` that are added to each row.
  const void* bias = nullptr;

  /// The product that gives `rows` by `cols` of the result, from that element on. What is null stays so.
  Gemm part(int64_t row, int64_t col, int64_t rows, int64_t cols) const;
};

/// Computes one product on this thread.
void gemm(const Gemm& product);

/// The calls `Matmul` and `NarrowMatmul`, on threads.
void matmul(const Array& out, const Array& a, const Array& b, const Array* bias = nullptr,
            const ProductExtras& extras = {});

}  // namespace subgrad::detail::kernels::cpu
