#pragma once

// A long min or max has few hits. While it reduces, the forward pass records which band of eight rows holds each
// column's extreme. Backward then fills the gradient with zeros and looks only in those bands, so it does not read the
// whole input again.

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>
#include <subgrad/core/kernels/fused_calls.hpp>

namespace subgrad::detail::kernels::cpu {

/// How many elements the band index of `x` takes, which is at most a thirty-second of its own; or 0 where it would not
/// pay. It needs a contiguous `x` of float32 or float64.
int64_t band_index_size(const Array& x, AxisSet axes);

/// As `reduce`, and fills in `band_index`. All three are contiguous, and of one dtype.
void reduce_with_band_index(Fold fold, const Array& out, const Array& band_index, const Array& x, AxisSet axes);

/// The call `ExtremeGradient`, by the band index if there is one and it serves.
void extreme_gradient(const ExtremeGradient& kernel, const Array& dx, std::span<const Array> inputs);

struct IndexedExtremes {
  Array x;
  AxisSet axes;
  Array extremes;
  Array band_index;
};

/// Sets `dx` to each result's `gradient` where `x` equals its extreme or is NaN, divided among those hits if `split`,
/// and to 0 elsewhere. Returns false, with `dx` unset, if there are so many ties that a pass over `x` is faster.
bool send_to_extremes(const Array& dx, const IndexedExtremes& indexed, const Array& gradient, bool split);

/// The loop sees its input as rows, and those in bands of this many.
inline constexpr int64_t band_rows = 8;
/// The entry for a column whose extreme lies in several bands.
inline constexpr int64_t several_bands = -1;

/// Columns that are indexed together. Element (row, col) is `x[row * pitch + col]`, if that is less than `count` on.
struct BandBlock {
  const void* x;
  int64_t count;
  int64_t cols;
  /// For each column, its extreme, and the band that holds it. A NaN's band means nothing.
  void* extremes;
  void* bands;
};

/// Takes the blocks side by side, for processors that read several distant streams faster than one.
using BandLoop = void (*)(const BandBlock* blocks, int64_t count, int64_t pitch);
template <Isa>
BandLoop band_loop(Fold fold, DType compute);

}  // namespace subgrad::detail::kernels::cpu
