#pragma once

// A long min or max has few hits. If the forward pass notes roughly where they lie, the gradient is zeros and a few
// stores, and the input is not read a second time.

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/cpu/fold.hpp>

namespace subgrad::detail::kernels {

/// How many elements the notes on `x` take, which is at most a thirty-second of its own; or 0 where notes would not
/// pay. They need a contiguous `x` of float32 or float64.
int64_t note_count(const Array& x, AxisSet axes);

/// As `reduce`, and fills in `notes`. All three are contiguous, and of one dtype.
void reduce_with_notes(Fold fold, const Array& out, const Array& notes, const Array& x, AxisSet axes);

struct NotedExtremes {
  Array x;
  AxisSet axes;
  Array extremes;
  Array notes;
};

/// Sets `dx` to each result's `gradient` where `x` equals its extreme or is NaN, divided among those hits if `split`,
/// and to 0 elsewhere. Returns false, with `dx` unset, if there are so many ties that a pass over `x` is faster.
bool send_to_extremes(const Array& dx, const NotedExtremes& noted, const Array& gradient, bool split);

/// The loop sees its input as rows, and those in bands of this many.
inline constexpr int64_t band_rows = 8;
/// The note for a column whose extreme lies in several bands.
inline constexpr int64_t several_bands = -1;

/// Columns that are noted together. Element (row, col) is `x[row * pitch + col]`, if that is less than `count` on.
struct NotedBlock {
  const void* x;
  int64_t count;
  int64_t cols;
  /// For each column, its extreme, and the band that holds it. A NaN's band means nothing.
  void* extremes;
  void* bands;
};

/// Takes the blocks side by side, for processors that read several distant streams faster than one.
using NoteLoop = void (*)(const NotedBlock* blocks, int64_t count, int64_t pitch);
template <Isa>
NoteLoop note_loop(Fold fold, DType compute);

}  // namespace subgrad::detail::kernels
