#pragma once

// Brings the factors of a product into the words and the panels that its loops take. Whatever must be widened is
// widened on the way, a piece at a time.

#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/kernels/cpu/linalg/gemm_loops.hpp>
#include <subgrad/core/kernels/window.hpp>

namespace subgrad::detail::kernels::cpu {

/// The most terms of a sum that are added in a row.
inline constexpr int64_t deepest_block = 512;
/// The depth of the blocks that a sum of `depth` terms is taken in. Each starts at a whole granule of any loops.
int64_t block_depth(int64_t depth);

/// The least pitch from `count` elements of that size on that is an odd number of cache lines. Rows so far apart do
/// not compete for the same sets.
int64_t spread_pitch(int64_t count, int64_t item_bytes);

class Packer {
 public:
  explicit Packer(const GemmLoops& loops)
      : loops(loops), word_bytes(item_size(loops.sums)), per_word(word_bytes / item_size(loops.operands)) {}

  /// The words that hold `depth` elements, with zeros up to a whole granule.
  int64_t words(int64_t depth) const;
  /// Whether the loops can read a[rows, depth], which is not transposed, where it lies.
  bool reads_in_place(const Matrix& a, int64_t rows, int64_t depth) const;
  /// Copies a[rows, depth] to rows of words that lie `pitch` words apart.
  void pack_rows(std::byte* out, int64_t pitch, const Matrix& a, int64_t rows, int64_t depth) const;
  /// Copies b[depth, cols] to panels of `width` columns that lie `panel_step` words apart.
  void pack_panels(std::byte* out, int64_t width, int64_t panel_step, const Matrix& b, int64_t depth,
                   int64_t cols) const;

  GemmLoops loops;
  int64_t word_bytes;
  int64_t per_word;

 private:
  template <class F>
  void each_block_of_words(const Matrix& b, int64_t depth, int64_t cols, int64_t step, F f) const;
};

/// A right factor that is packed once, for many products. Threads may fill different columns at the same time.
class PackedMatrix {
 public:
  PackedMatrix(const GemmLoops& loops, int64_t depth, int64_t cols);

  /// Fills `cols` from the first columns of `b`. They start at a panel, or lie within one and start at a multiple
  /// of 16.
  void pack(const Matrix& b, Interval cols) const;
  /// For those who fill it themselves: the place of a word, and the words from it to the one below.
  std::byte* at(int64_t word, int64_t col) const;
  int64_t pitch() const { return width_; }

  /// Computes `p` with the part of this matrix from that element on in place of `p.b`; `p.a` is not transposed. `col`
  /// is a multiple of `pitch`, as one of `col_granule` always is; and `row` one of `block_depth` unless a word is one
  /// element.
  void multiply(const Gemm& p, int64_t row = 0, int64_t col = 0) const;
  static constexpr int64_t col_granule = 64;

 private:
  Packer packer_;
  int64_t depth_;
  int64_t width_;
  int64_t panel_step_;
  Scratch panels_;
};

}  // namespace subgrad::detail::kernels::cpu
