// Blocks of b are packed into panels. a is read where it lies, unless it is transposed or must be converted.

#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/linalg/gemm_methods.hpp>
#include <subgrad/core/kernels/cpu/linalg/packing.hpp>
#include <subgrad/core/kernels/cpu/memory/transpose.hpp>

#include <algorithm>
#include <optional>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The rows of a panel of a transposed `a`: whole tiles, and whole cache lines.
constexpr int64_t panel_rows = 48;
/// Rows further apart than this fall into few cache sets, and evict each other.
constexpr int64_t near_pitch_bytes = 512;

class BlockedProduct : Packer {
 public:
  explicit BlockedProduct(const Gemm& product)
      : Packer(loops_for(product.dtype, product.a.dtype, product.b.dtype)),
        p_(product),
        depth_(block_depth(p_.k)),
        line_bytes_(words(depth_) * word_bytes),
        padded_cols_((p_.n + loops.lanes - 1) & -loops.lanes),
        panel_cols_(std::min(loops.panel_cols, padded_cols_)),
        block_cols_(block_cols()),
        left_(form_of_left()),
        packs_b_(!has_ready_panels()) {}

  void run() const {
    const int64_t slab = slab_rows();
    const int64_t b_bytes = packs_b_ ? round_up(round_up(block_cols_, panel_cols_) * line_bytes_, 64) : 0;
    const int64_t bytes = b_bytes + (left_ == Left::in_place ? 0 : slab * row_pitch() * word_bytes);
    const SmallScratch<16384> scratch(bytes);
    std::byte* const b_panels = scratch.data();
    std::byte* const a_slab = b_panels + b_bytes;
    for (int64_t inner = 0; inner < p_.k; inner += depth_) {
      const int64_t depth = std::min(depth_, p_.k - inner);
      for (int64_t row = 0; row < p_.m; row += slab) {
        const int64_t rows = std::min(slab, p_.m - row);
        const Matrix a = p_.a.from(row, inner);
        if (left_ == Left::rows) pack_rows(a_slab, row_pitch(), a, rows, depth);
        if (left_ == Left::panels)
          pack_panels(a_slab, panel_rows, words(depth) * panel_rows, a.transpose(), depth, rows);
        for (int64_t col = 0; col < p_.n; col += block_cols_) {
          const int64_t cols = std::min(block_cols_, p_.n - col);
          if (packs_b_ && (row == 0 || block_cols_ < p_.n))
            pack_panels(b_panels, panel_cols_, words(depth) * panel_cols_, p_.b.from(inner, col), depth, cols);
          run_block({row, rows, inner, words(depth), col, cols}, a_slab, b_panels);
        }
      }
    }
  }

 private:
  /// How the loops get `a`.
  enum class Left : uint8_t { in_place, rows, panels };

  struct Block {
    int64_t row;
    int64_t rows;
    int64_t inner;
    int64_t words;
    int64_t col;
    int64_t cols;
  };

  int64_t block_cols() const {
    const int64_t bytes = padded_cols_ * line_bytes_;
    if (bytes <= loops.block_bytes) return padded_cols_;
    return round_up(ceil_div(p_.n, ceil_div(bytes, loops.block_bytes)), panel_cols_);
  }

  Left form_of_left() const {
    if (!p_.a.transposed) return reads_in_place(p_.a, p_.m, p_.k) ? Left::in_place : Left::rows;
    // AVX2's narrow tiles read each strip of `a` so often that turning a deep one round pays.
    const bool is_read_often = loops.lanes * word_bytes == 32 && word_bytes == 4 && p_.k >= 256 && p_.n >= 64;
    if (loops.granule > 1 || is_read_often) return Left::rows;
    return p_.a.dtype == p_.dtype && p_.a.pitch * word_bytes <= near_pitch_bytes ? Left::in_place : Left::panels;
  }

  int64_t row_pitch() const { return spread_pitch(words(depth_), word_bytes); }

  /// The rows of `a` that are packed at once: as many as stay in the cache, or more if each slab packs `b` anew.
  int64_t slab_rows() const {
    if (left_ == Left::in_place) return p_.m;
    const int64_t most = (block_cols_ < p_.n ? 8 : 1) * loops.block_bytes / (2 * line_bytes_);
    return round_up(even_size(p_.m, most), panel_rows);
  }

  /// A small `b` of whole vectors is not worth packing, unless many rows will stride through it.
  bool has_ready_panels() const {
    if (p_.b.transposed || p_.b.dtype != p_.dtype || p_.n != padded_cols_) return false;
    const int64_t pitch = p_.b.pitch * word_bytes;
    return pitch <= near_pitch_bytes || (p_.m <= panel_rows && depth_ * pitch <= loops.block_bytes / 2);
  }

  void run_block(const Block& block, const std::byte* a_slab, const std::byte* b_panels) const {
    const auto [row, rows, inner, depth, col, cols] = block;
    const bool adds = p_.accumulate || inner > 0;
    const int64_t step = left_ == Left::panels ? panel_rows : rows;
    for (int64_t first = 0; first < rows; first += step) {
      const Matrix a = left_ == Left::panels ? Matrix{a_slab + first * depth * word_bytes, p_.dtype, panel_rows, true}
                       : left_ == Left::rows
                           ? Matrix{a_slab, p_.dtype, row_pitch()}
                           : Matrix{p_.a.at(row, inner), p_.dtype, p_.a.pitch >> (per_word - 1), p_.a.transposed};
      const Gemm part = p_.part(row + first, col, std::min(step, rows - first), cols);
      loops.multiply({.out = part.out,
                      .out_pitch = p_.out_pitch,
                      .a = a.data,
                      .a_row_step = a.transposed ? 1 : a.pitch,
                      .a_depth_step = a.transposed ? a.pitch : 1,
                      .b = packs_b_ ? b_panels : p_.b.at(inner, col),
                      .b_pitch = packs_b_ ? panel_cols_ : p_.b.pitch,
                      .b_panel_step = packs_b_ ? depth * panel_cols_ : panel_cols_,
                      .rows = part.m,
                      .cols = cols,
                      .depth = depth,
                      .addend = adds ? part.out : part.bias,
                      .addend_pitch = adds ? p_.out_pitch : 0});
    }
  }

  const Gemm& p_;
  int64_t depth_;  // depends on k alone, so the order of each sum does too
  /// Of one row of `a` or column of `b` in a block.
  int64_t line_bytes_;
  int64_t padded_cols_;
  int64_t panel_cols_;
  int64_t block_cols_;
  Left left_;
  bool packs_b_;
};

/// Some rows times a large transposed matrix, as in a linear layer on a small batch. The transposed product reads that
/// matrix by rows, and only the small operand and the result are turned round.
void short_by_transposed(const Gemm& p) {
  const int64_t size = item_size(p.dtype);
  const Scratch turned(p.m * p.n * size);
  const bool adds = p.accumulate || p.bias != nullptr;
  if (adds)
    transpose({size, turned.data(), p.m, p.accumulate ? p.out : p.bias, p.accumulate ? p.out_pitch : 0, p.m, p.n});
  const Gemm swapped{p.dtype, p.n, p.m, p.k, turned.data(), p.m, p.b.transpose(), p.a.transpose(), adds};
  BlockedProduct(swapped).run();
  transpose({size, p.out, p.out_pitch, turned.data(), p.m, p.n, p.m});
}

}  // namespace

void blocked_gemm(const Gemm& p) {
  if (p.k > 32 * deepest_block) return by_halves(blocked_gemm, p);
  if (p.b.transposed && 2 * p.m <= p.n && 4 * p.m <= p.k) return short_by_transposed(p);
  BlockedProduct(p).run();
}

}  // namespace subgrad::detail::kernels::cpu
