#pragma once

// The parts of a matrix product.

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/cpu/linalg/matmul.hpp>

namespace subgrad::detail::kernels::cpu {

/// Which of the two methods below a product takes.
inline bool is_blocked(const Gemm& p) { return is_floating(p.dtype) && p.m > 1 && p.n > 1; }
/// An element's bits depend only on its row of `a` and its column of `b`, so threads may cut the result in any way.
void blocked_gemm(const Gemm& product);
void plain_gemm(const Gemm& product);

/// Whether a blocked product is a few rows times a large matrix, which packing would read twice. `shallow_gemm` sweeps
/// that matrix in place, a few of its rows at a time. It may be cut in any way too, but its bits are its own.
/// It rounds once for each few rows, so a very long sum is left to `blocked_gemm`.
inline bool is_shallow(const Gemm& p) {
  return p.m <= 12 && !p.b.transposed && p.n >= 256 && p.k >= 64 && p.k <= 16384 && p.k * p.n >= 1 << 19;
}
void shallow_gemm(const Gemm& product);

/// out[rows, cols] = a[rows, depth] b[depth, cols], plus `addend` unless it is null. `a` may have any steps. `b` lies
/// in panels of `panel_cols` columns, whose rows are contiguous and can be read in whole vectors.
struct PanelGemm {
  void* out;
  int64_t out_pitch;
  const void* a;
  int64_t a_row_step;
  int64_t a_depth_step;
  const void* b;
  int64_t b_pitch;
  int64_t b_panel_step;
  int64_t rows;
  int64_t cols;
  int64_t depth;
  const void* addend;
  int64_t addend_pitch;
};

struct GemmLoops {
  int64_t lanes;
  int64_t panel_cols;
  /// How much of `b` to keep in the second-level cache.
  int64_t block_bytes;
  /// Copies contiguous rows into panels of `width` columns, and fills the last vector of each row with zeros.
  void (*pack)(void* panels, int64_t width, const void* x, int64_t pitch, int64_t rows, int64_t cols);
  void (*multiply)(const PanelGemm& product);
};
/// For float32 and float64.
template <Isa>
GemmLoops gemm_loops(DType compute);

/// Adds to `out` a product of integers, or one with a single row or column.
template <Isa>
void add_plain_gemm(const Gemm& product);

}  // namespace subgrad::detail::kernels::cpu
