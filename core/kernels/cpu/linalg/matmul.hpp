#pragma once

#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/calls.hpp>

namespace subgrad::detail::kernels::cpu {

/// A matrix stored by rows, or if `transposed` by columns, that lie `pitch` elements apart.
struct Matrix {
  const void* data;
  int64_t pitch;
  bool transposed = false;
};

/// out[m, n] = a[m, k] b[k, n], or that added to `out`. All have one compute dtype, and no size is 0.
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
  /// Null, or without `accumulate`, `n` contiguous elements that are added to each row.
  const void* bias = nullptr;
};

/// Computes one product on this thread.
void gemm(const Gemm& product);

/// The products over the last two axes into the contiguous `out`, on threads. The other axes broadcast to its own.
/// All have one compute dtype and a matrix layout, and none is empty. `bias` is a contiguous row.
void matmul(const Array& out, const Array& a, const Array& b, const Array* bias = nullptr);

}  // namespace subgrad::detail::kernels::cpu
