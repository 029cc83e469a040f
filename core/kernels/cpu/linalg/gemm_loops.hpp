#pragma once

// The innermost loops of a matrix product. They work on words of the size of a sum. A word is one float, or a pair of
// 16-bit elements that follow each other along the depth, as the instructions for such elements want them.

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/cpu/linalg/matmul.hpp>

#include <optional>

namespace subgrad::detail::kernels::cpu {

/// out[rows, cols] = a[rows, depth] b[depth, cols] in words, plus `addend` unless it is null. `a` may have any steps.
/// `b` lies in panels of `panel_cols` columns, whose rows are contiguous and can be read in whole vectors.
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

/// What multiplies the words.
enum class Multiplier : uint8_t {
  float32,
  float64,
  // For these two `b` holds half elements in place of words, and is widened as it is read.
  float32_by_bfloat16,
  float32_by_float16,
  int16_pairs,
  int16_pairs_vnni,
  /// AVX-512-BF16. The other ISAs have a model of its instruction, for tests.
  bfloat16_pairs,
  /// Only with AVX-512.
  bfloat16_amx,
};

struct GemmLoops {
  DType sums;
  DType operands;
  int64_t lanes;
  int64_t panel_cols;
  /// How much of `b` to keep in the second-level cache.
  int64_t block_bytes;
  /// Copies contiguous rows into panels of `width` columns, and fills the last vector of each row with zeros.
  void (*pack)(void* panels, int64_t width, int64_t panel_step, const void* x, int64_t pitch, int64_t rows,
               int64_t cols);
  /// Makes words of two rows of 16-bit elements.
  void (*interleave)(void* words, const void* first, const void* second, int64_t count);
  void (*multiply)(const PanelGemm& product);
  /// `multiply` takes the depth and the rows of `a` in multiples of this. Above 1, it needs an `a_depth_step` of 1.
  int64_t granule = 1;
};
template <Isa>
GemmLoops gemm_loops(Multiplier multiplier);

GemmLoops active_gemm_loops(Multiplier multiplier);
/// The fastest that this processor has for factors of these dtypes.
GemmLoops loops_for(DType sums, DType a, DType b);
/// Whether factors of `dtype` are floats that are multiplied without being widened.
bool has_half_unit(DType dtype);
/// Tests put a model of an instruction set here, to stand in for the processor's own.
inline constinit std::optional<GemmLoops> modelled_bfloat16_unit;

/// Adds the dot product of each of a `few` rows with each of `many` to `out`. The rows are contiguous and at least a
/// vector long. The few have the dtype of `out`, and the many may be of a half type. Against bfloat16, which is
/// widened fastest in pairs, each whole 32 elements of the few have the even ones first.
struct DotProducts {
  struct Rows {
    const void* data;
    int64_t pitch;
    int64_t count;
    /// From one row's result to the next one's.
    int64_t out_step;
  };
  void* out;
  Rows few;
  Rows many;
  DType dtype_of_many;
  int64_t depth;
};
template <Isa>
void add_dot_products(const DotProducts& products);

/// Adds to `out` a product of integers, or one with a single row or column. All have one dtype.
template <Isa>
void add_plain_gemm(const Gemm& product);

}  // namespace subgrad::detail::kernels::cpu
