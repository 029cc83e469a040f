#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/linalg/matmul.hpp>
#include <subgrad/core/kernels/cpu/linalg/triangular.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace subgrad::detail::kernels::cpu {
namespace {

/// Up to this size, plain loops are faster than products.
constexpr int64_t leaf = 16;
/// The side of the pieces that threads share.
constexpr int64_t tile = 192;

int64_t first_half(int64_t n) { return n > leaf ? round_up(n / 2, leaf) : n / 2; }

template <class T>
void subtract_multiple(T* __restrict row, T factor, const T* __restrict other, int64_t count) {
  for (int64_t i = 0; i < count; ++i) row[i] -= factor * other[i];
}

template <class T>
Matrix as_factor(Block<T> x) {
  return {x.data, dtype_of<T>, std::max(x.row_step, x.col_step), x.col_step != 1};
}

template <class T>
Block<T> negated(Block<T> x, int64_t rows, int64_t cols, T* copy) {
  if (x.col_step != 1) return negated(x.transpose(), cols, rows, copy).transpose();
  for (int64_t row = 0; row < rows; ++row) std::transform(&x(row, 0), &x(row, cols), copy + row * cols, std::negate());
  return {copy, cols};
}

/// out[m, n] -= a[m, k] b[k, n]. With `upper_only`, what lies below the diagonal may be left out.
template <class T>
void subtract_product(Block<T> out, Block<T> a, Block<T> b, int64_t m, int64_t n, int64_t k, bool upper_only = false) {
  if (m * n * k <= 128) {
    for (int64_t row = 0; row < m; ++row) {
      for (int64_t col = 0; col < n; ++col) {
        T total = 0;
        for (int64_t i = 0; i < k; ++i) total += a(row, i) * b(i, col);
        out(row, col) -= total;
      }
    }
    return;
  }
  // The product can only add, so the smaller factor changes its sign.
  const Scratch scratch(std::min(m, n) * k * static_cast<int64_t>(sizeof(T)));
  T* const copy = reinterpret_cast<T*>(scratch.data());
  const Matrix left = as_factor(m < n ? negated(a, m, k, copy) : a);
  const Matrix right = as_factor(m < n ? b : negated(b, k, n, copy));
  const Gemm whole{dtype_of<T>, m, n, k, out.data, out.row_step, left, right, true};
  const int64_t across = ceil_div(n, tile);
  const int64_t down = ceil_div(m, tile);
  parallel_for(down * across, m * n * k / (8 * down * across) + 1, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      // Each column starts a row further down, so that a range of tiles has its share of the triangle.
      const int64_t col = index % across * tile;
      const int64_t row = (index / across + index % across) % down * tile;
      if (!upper_only || col >= row) gemm(whole.part(row, col, std::min(tile, m - row), std::min(tile, n - col)));
    }
  });
}

template <class T>
void substitute(Block<T> a, Triangle triangle, Block<T> b, int64_t n, int64_t cols) {
  if (n > leaf) {
    const int64_t half = first_half(n);
    const int64_t first = triangle.upper ? half : 0;
    const int64_t second = triangle.upper ? 0 : half;
    const int64_t solved = triangle.upper ? n - half : half;
    substitute(a.from(first, first), triangle, b.from(first, 0), solved, cols);
    subtract_product(b.from(second, 0), a.from(second, first), b.from(first, 0), n - solved, cols, solved);
    return substitute(a.from(second, second), triangle, b.from(second, 0), n - solved, cols);
  }
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = triangle.upper ? n - 1 - step : step;
    T* const row = &b(i, 0);
    const int64_t first = triangle.upper ? i + 1 : 0;
    for (int64_t j = first; j < first + step; ++j) subtract_multiple(row, a(i, j), &b(j, 0), cols);
    if (triangle.unit) continue;
    const T pivot = a(i, i);
    for (int64_t col = 0; col < cols; ++col) row[col] /= pivot;
  }
}

/// The columns from `first` on, `width` of them. Rows are exchanged whole.
template <class T>
int eliminate(Block<T> a, int64_t n, int64_t first, int64_t width, int64_t* rows) {
  const int64_t end = first + width;
  if (width > leaf) {
    const int64_t half = first_half(width);
    const int64_t middle = first + half;
    const int sign = eliminate(a, n, first, half, rows);
    solve_triangular(a.from(first, first), {false, true}, a.from(first, middle), half, end - middle);
    subtract_product(a.from(middle, middle), a.from(middle, first), a.from(first, middle), n - middle, end - middle,
                     half);
    return sign * eliminate(a, n, middle, end - middle, rows);
  }
  int sign = 1;
  for (int64_t col = first; col < end; ++col) {
    int64_t best = col;
    T largest = 0;
    // A NaN wins, so that it cannot hide behind a pivot of 0.
    for (int64_t row = col; row < n && !std::isnan(largest); ++row) {
      if (const T size = std::abs(a(row, col)); !(size <= largest)) {
        largest = size;
        best = row;
      }
    }
    if (largest == 0) continue;
    if (best != col) {
      std::swap_ranges(&a(col, 0), &a(col, n), &a(best, 0));
      std::swap(rows[col], rows[best]);
      sign = -sign;
    }
    for (int64_t row = col + 1; row < n; ++row)
      subtract_multiple(&a(row, col + 1), a(row, col) /= a(col, col), &a(col, col + 1), end - col - 1);
  }
  return sign;
}

}  // namespace

template <class T>
void solve_triangular(Block<T> a, Triangle triangle, Block<T> b, int64_t n, int64_t cols) {
  if (cols <= tile) return substitute(a, triangle, b, n, cols);
  const int64_t width = round_up(even_size(cols, tile), leaf);
  parallel_for(ceil_div(cols, width), n * n * width / 16, [&](int64_t begin, int64_t end) {
    for (int64_t col = begin * width; col < end * width; col += width)
      substitute(a, triangle, b.from(0, col), n, std::min(width, cols - col));
  });
}

template <class T>
int64_t cholesky(Block<T> a, int64_t n) {
  if (n > leaf) {
    const int64_t half = first_half(n);
    if (const int64_t done = cholesky(a, half); done < half) return done;
    const Block<T> side = a.from(0, half);
    solve_triangular(a.transpose(), {false}, side, half, n - half);
    subtract_product(a.from(half, half), side.transpose(), side, n - half, n - half, half, true);
    return half + cholesky(a.from(half, half), n - half);
  }
  for (int64_t i = 0; i < n; ++i) {
    if (!(a(i, i) > 0) || std::isinf(a(i, i))) return i;
    const T pivot = a(i, i) = std::sqrt(a(i, i));
    for (int64_t col = i + 1; col < n; ++col) a(i, col) /= pivot;
    for (int64_t row = i + 1; row < n; ++row) subtract_multiple(&a(row, row), a(i, row), &a(i, row), n - row);
  }
  return n;
}

template <class T>
void cholesky_gradient(Block<T> u, Block<T> gradient, int64_t n) {
  if (n == 1) {
    gradient(0, 0) /= u(0, 0);
    return;
  }
  const int64_t half = first_half(n);
  const int64_t rest = n - half;
  const Block<T> side = gradient.from(0, half);
  cholesky_gradient(u.from(half, half), gradient.from(half, half), rest);
  subtract_product(side, u.from(0, half), gradient.from(half, half), half, rest, rest);
  solve_triangular(u, {true}, side, half, rest);
  const Block<T> mirror = gradient.from(half, 0);
  for (int64_t band = 0; band < half; band += leaf) {
    for (int64_t row = 0; row < rest; ++row) {
      for (int64_t col = band; col < std::min(band + leaf, half); ++col) mirror(row, col) = side(col, row);
    }
  }
  subtract_product(gradient, u.from(0, half), mirror, half, half, rest, true);
  cholesky_gradient(u, gradient, half);
}

template <class T>
int lu(Block<T> a, int64_t n, int64_t* rows) {
  std::iota(rows, rows + n, 0);
  return eliminate(a, n, 0, n, rows);
}

template void solve_triangular(Block<float>, Triangle, Block<float>, int64_t, int64_t);
template void solve_triangular(Block<double>, Triangle, Block<double>, int64_t, int64_t);
template int64_t cholesky(Block<float>, int64_t);
template int64_t cholesky(Block<double>, int64_t);
template void cholesky_gradient(Block<float>, Block<float>, int64_t);
template void cholesky_gradient(Block<double>, Block<double>, int64_t);
template int lu(Block<float>, int64_t, int64_t*);
template int lu(Block<double>, int64_t, int64_t*);

}  // namespace subgrad::detail::kernels::cpu
