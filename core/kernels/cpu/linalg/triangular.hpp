#pragma once

// Triangular factors and solves of one matrix of floats or doubles. Each halves its matrix again and again, so that
// nearly all of its work is in `gemm`. The cuts depend on the sizes alone.

#include <cstdint>

namespace subgrad::detail::kernels::cpu {

/// A matrix of which one step is 1. One that is written has a `col_step` of 1.
template <class T>
struct Block {
  T* data;
  int64_t row_step;
  int64_t col_step = 1;

  T& operator()(int64_t row, int64_t col) const { return data[row * row_step + col * col_step]; }
  /// The part from that element on.
  Block from(int64_t row, int64_t col) const { return {&(*this)(row, col), row_step, col_step}; }
  Block transpose() const { return {data, col_step, row_step}; }
};

/// Which elements of a square matrix count.
struct Triangle {
  bool upper;
  /// The diagonal is taken as ones.
  bool unit = false;
};

/// Overwrites `b`, which is n by `cols`, with the solution of a x = b.
template <class T>
void solve_triangular(Block<T> a, Triangle triangle, Block<T> b, int64_t n, int64_t cols);

/// Overwrites the upper triangle of a symmetric `a` with U, where a = U^T U, and leaves the rest unspecified. Returns
/// n, or else the first row whose pivot is not positive.
template <class T>
int64_t cholesky(Block<T> a, int64_t n);

/// The same steps backward. `gradient` comes with half the gradient of `u` in its upper triangle, and leaves with the
/// whole symmetric gradient of a.
template <class T>
void cholesky_gradient(Block<T> u, Block<T> gradient, int64_t n);

/// Overwrites `a` with L below its diagonal, whose own diagonal is ones, and U. Row i of L U is row `rows[i]` of a.
/// Returns the sign of that permutation. A singular matrix leaves a zero on the diagonal.
template <class T>
int lu(Block<T> a, int64_t n, int64_t* rows);

}  // namespace subgrad::detail::kernels::cpu
