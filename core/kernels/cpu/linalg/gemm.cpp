// One matrix product on one thread. Blocks of b are packed into panels, and a is read where it lies,
// unless it is transposed.

#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/linalg/gemm_loops.hpp>
#include <subgrad/core/kernels/cpu/memory/transpose.hpp>

#include <algorithm>
#include <cstring>
#include <optional>

namespace subgrad::detail::kernels::cpu {
namespace {

constexpr int64_t deepest_block = 512;
/// The rows of a panel of a transposed `a`: whole tiles, and whole cache lines.
constexpr int64_t panel_rows = 48;
/// Rows further apart than this fall into few cache sets, and evict each other.
constexpr int64_t near_pitch_bytes = 512;

int64_t round_up(int64_t value, int64_t step) { return ceil_div(value, step) * step; }

void transpose(const Transposition& t) {
  on_active_isa([&](auto isa) { transpose_on<isa>(t); });
}

class BlockedProduct {
 public:
  explicit BlockedProduct(const Gemm& product)
      : p_(product),
        size_(item_size(product.dtype)),
        loops_(on_active_isa([&](auto isa) { return gemm_loops<isa>(product.dtype); })),
        depth_(p_.k <= deepest_block ? p_.k : round_up(ceil_div(p_.k, ceil_div(p_.k, deepest_block)), 16)),
        padded_cols_((p_.n + loops_.lanes - 1) & -loops_.lanes),
        panel_cols_(std::min(loops_.panel_cols, padded_cols_)),
        block_cols_(block_cols()),
        packs_a_(p_.a.transposed && p_.a.pitch * size_ > near_pitch_bytes),
        packs_b_(!has_ready_panels()) {}

  void run() const {
    const int64_t slab = slab_rows();
    const int64_t b_bytes = packs_b_ ? depth_ * round_up(block_cols_, panel_cols_) * size_ : 0;
    const int64_t bytes = b_bytes + (packs_a_ ? depth_ * slab * size_ : 0);
    alignas(64) std::byte small[16384];
    std::optional<Scratch> large;
    std::byte* const b_panels = bytes <= std::ssize(small) ? small : large.emplace(bytes).data();
    std::byte* const a_panels = b_panels + b_bytes;
    for (int64_t inner = 0; inner < p_.k; inner += depth_) {
      const int64_t depth = std::min(depth_, p_.k - inner);
      for (int64_t row = 0; row < p_.m; row += slab) {
        const int64_t rows = std::min(slab, p_.m - row);
        if (packs_a_) loops_.pack(a_panels, panel_rows, at(p_.a, row, inner), p_.a.pitch, depth, rows);
        for (int64_t col = 0; col < p_.n; col += block_cols_) {
          const Block block{row, rows, inner, depth, col, std::min(block_cols_, p_.n - col)};
          if (packs_b_ && (row == 0 || block_cols_ < p_.n)) pack_b(b_panels, block);
          run_block(block, a_panels, b_panels);
        }
      }
    }
  }

 private:
  struct Block {
    int64_t row;
    int64_t rows;
    int64_t inner;
    int64_t depth;
    int64_t col;
    int64_t cols;
  };

  int64_t block_cols() const {
    const int64_t bytes = padded_cols_ * depth_ * size_;
    if (bytes <= loops_.block_bytes) return padded_cols_;
    return round_up(ceil_div(p_.n, ceil_div(bytes, loops_.block_bytes)), panel_cols_);
  }

  /// The rows of `a` that are packed at once: as many as stay in the cache, or more if each slab packs `b` anew.
  int64_t slab_rows() const {
    if (!packs_a_) return p_.m;
    const int64_t most = (block_cols_ < p_.n ? 8 : 1) * loops_.block_bytes / (2 * depth_ * size_);
    return round_up(ceil_div(p_.m, ceil_div(p_.m, most)), panel_rows);
  }

  /// A small `b` of whole vectors is not worth packing, unless many rows will stride through it.
  bool has_ready_panels() const {
    if (p_.b.transposed || p_.n != padded_cols_) return false;
    const int64_t pitch = p_.b.pitch * size_;
    return pitch <= near_pitch_bytes || (p_.m <= panel_rows && depth_ * pitch <= loops_.block_bytes / 2);
  }

  const std::byte* at(const Matrix& x, int64_t row, int64_t col) const {
    return static_cast<const std::byte*>(x.data) + (x.transposed ? col * x.pitch + row : row * x.pitch + col) * size_;
  }

  void pack_b(std::byte* panels, const Block& block) const {
    const auto [row, rows, inner, depth, col, cols] = block;
    if (!p_.b.transposed) return loops_.pack(panels, panel_cols_, at(p_.b, inner, col), p_.b.pitch, depth, cols);
    for (int64_t first = 0; first < cols; first += panel_cols_) {
      transpose({size_, panels + first * depth * size_, panel_cols_, at(p_.b, inner, col + first), p_.b.pitch,
                 std::min(panel_cols_, cols - first), depth, true});
    }
  }

  void run_block(const Block& block, const std::byte* a_panels, const std::byte* b_panels) const {
    const auto [row, rows, inner, depth, col, cols] = block;
    const bool adds = p_.accumulate || inner > 0;
    const std::byte* const bias = p_.bias != nullptr ? static_cast<const std::byte*>(p_.bias) + col * size_ : nullptr;
    const int64_t step = packs_a_ ? panel_rows : rows;
    for (int64_t first = 0; first < rows; first += step) {
      const Matrix a = packs_a_ ? Matrix{a_panels + first * depth * size_, panel_rows, true}
                                : Matrix{at(p_.a, row, inner), p_.a.pitch, p_.a.transposed};
      std::byte* const out = static_cast<std::byte*>(p_.out) + ((row + first) * p_.out_pitch + col) * size_;
      loops_.multiply({.out = out,
                       .out_pitch = p_.out_pitch,
                       .a = a.data,
                       .a_row_step = a.transposed ? 1 : a.pitch,
                       .a_depth_step = a.transposed ? a.pitch : 1,
                       .b = packs_b_ ? b_panels : at(p_.b, inner, col),
                       .b_pitch = packs_b_ ? panel_cols_ : p_.b.pitch,
                       .b_panel_step = packs_b_ ? depth * panel_cols_ : panel_cols_,
                       .rows = std::min(step, rows - first),
                       .cols = cols,
                       .depth = depth,
                       .addend = adds ? out : bias,
                       .addend_pitch = adds ? p_.out_pitch : 0});
    }
  }

  const Gemm& p_;
  int64_t size_;
  GemmLoops loops_;
  int64_t depth_;  // depends on k alone, so the order of each sum does too
  int64_t padded_cols_;
  int64_t panel_cols_;
  int64_t block_cols_;
  bool packs_a_;
  bool packs_b_;
};

/// Adds the products over the two halves of a long sum. So no element is the sum of more than a few hundred terms in a
/// row, and its error does not grow with the length.
void by_halves(void (*method)(const Gemm&), const Gemm& p) {
  const int64_t size = item_size(p.dtype);
  const Scratch later(p.m * p.n * size);
  Gemm first = p;
  first.k = round_up(p.k / 2, 16);
  method(first);
  const auto skipped = [&](Matrix x, bool along_pitch) {
    x.data = static_cast<const std::byte*>(x.data) + first.k * (along_pitch ? x.pitch : 1) * size;
    return x;
  };
  method({p.dtype, p.m, p.n, p.k - first.k, later.data(), p.n, skipped(p.a, p.a.transposed),
          skipped(p.b, !p.b.transposed)});
  const MapLoop add = map_kernel(Elementwise::add, p.dtype).loop;
  const int64_t run = p.out_pitch == p.n ? p.m * p.n : p.n;
  for (int64_t row = 0; row * run < p.m * p.n; ++row) {
    std::byte* const out = static_cast<std::byte*>(p.out) + row * p.out_pitch * size;
    const MapInput terms[] = {{out, false}, {later.data() + row * run * size, false}};
    add(out, terms, run);
  }
}

/// Where the sums run along memory, a few of them are finished at a time, so that the matrix is still read in order.
void long_vector_product(const Gemm& p) {
  const bool column = p.n == 1;
  const Matrix& matrix = column ? p.a : p.b;
  const int64_t results = p.m * p.n;
  const int64_t step = matrix.transposed != column ? 4 : results;
  const int64_t size = item_size(p.dtype);
  for (int64_t first = 0; first < results; first += step) {
    Gemm few = p;
    (column ? few.m : few.n) = std::min(step, results - first);
    (column ? few.a : few.b).data = static_cast<const std::byte*>(matrix.data) + first * matrix.pitch * size;
    few.out = static_cast<std::byte*>(p.out) + first * (column ? p.out_pitch : 1) * size;
    if (p.bias != nullptr && !column) few.bias = static_cast<const std::byte*>(p.bias) + first * size;
    by_halves(plain_gemm, few);
  }
}

/// A few rows times a large transposed matrix, as in a linear layer on a small batch. The transposed product reads that
/// matrix in place, and only the small operand and the result are turned round.
void short_by_transposed(const Gemm& p) {
  const int64_t size = item_size(p.dtype);
  const Scratch turned(p.m * p.n * size);
  const bool adds = p.accumulate || p.bias != nullptr;
  if (adds)
    transpose({size, turned.data(), p.m, p.accumulate ? p.out : p.bias, p.accumulate ? p.out_pitch : 0, p.m, p.n});
  const Gemm swapped{
      p.dtype, p.n, p.m, p.k, turned.data(), p.m, {p.b.data, p.b.pitch}, {p.a.data, p.a.pitch, !p.a.transposed}, adds};
  BlockedProduct(swapped).run();
  transpose({size, p.out, p.out_pitch, turned.data(), p.m, p.n, p.m});
}

}  // namespace

void blocked_gemm(const Gemm& p) {
  if (p.k > 32 * deepest_block) return by_halves(blocked_gemm, p);
  if (p.b.transposed && 2 * p.m <= p.n && 4 * p.m <= p.k) return short_by_transposed(p);
  BlockedProduct(p).run();
}

void shallow_gemm(const Gemm& p) {
  constexpr int64_t depth = 16;
  if (p.k > depth * deepest_block) return by_halves(shallow_gemm, p);
  const int64_t size = item_size(p.dtype);
  const GemmLoops loops = on_active_isa([&](auto isa) { return gemm_loops<isa>(p.dtype); });
  const int64_t a_step = p.a.transposed ? p.a.pitch : 1;
  const auto* a = static_cast<const std::byte*>(p.a.data);
  const auto* b = static_cast<const std::byte*>(p.b.data);
  int64_t left = p.k;
  for (; left > depth; left -= depth, a += depth * a_step * size, b += depth * p.b.pitch * size) {
    const bool adds = p.accumulate || left < p.k;
    loops.multiply({.out = p.out,
                    .out_pitch = p.out_pitch,
                    .a = a,
                    .a_row_step = p.a.transposed ? 1 : p.a.pitch,
                    .a_depth_step = a_step,
                    .b = b,
                    .b_pitch = p.b.pitch,
                    .b_panel_step = loops.panel_cols,
                    .rows = p.m,
                    .cols = p.n,
                    .depth = depth,
                    .addend = adds ? p.out : p.bias,
                    .addend_pitch = adds ? p.out_pitch : 0});
  }
  // A row's last vector reaches past its end, where after the last row there may be no memory.
  blocked_gemm({p.dtype, p.m, p.n, left, p.out, p.out_pitch, {a, p.a.pitch, p.a.transposed}, {b, p.b.pitch}, true});
}

void plain_gemm(const Gemm& p) {
  // Eigen spreads a sum over four lanes at least, or adds four columns at a time, but takes a single one in order.
  if (is_floating(p.dtype) && p.k > (p.m * p.n == 1 ? 1 : 4) * deepest_block) return long_vector_product(p);
  const int64_t size = item_size(p.dtype);
  for (int64_t row = 0; row < p.m && !p.accumulate; ++row) {
    std::byte* const out = static_cast<std::byte*>(p.out) + row * p.out_pitch * size;
    p.bias != nullptr ? std::memcpy(out, p.bias, p.n * size) : std::memset(out, 0, p.n * size);
  }
  on_active_isa([&](auto isa) { add_plain_gemm<isa>(p); });
}

void gemm(const Gemm& p) { (is_blocked(p) ? blocked_gemm : plain_gemm)(p); }

}  // namespace subgrad::detail::kernels::cpu
