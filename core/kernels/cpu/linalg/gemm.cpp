// One matrix product on one thread: the choice of its method, and the methods that pack nothing.

#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/linalg/gemm_methods.hpp>
#include <subgrad/core/kernels/cpu/linalg/packing.hpp>
#include <subgrad/core/kernels/cpu/memory/tile.hpp>

#include <algorithm>
#include <cstring>
#include <optional>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The few rows of a product in its dtype, each contiguous. They are copied only if they do not lie so.
class FewRows {
 public:
  /// With `evens_first`, they are as `DotProducts` takes them against bfloat16.
  FewRows(const Matrix& x, int64_t rows, int64_t depth, DType dtype, bool evens_first = false) : matrix(x) {
    if (x.dtype == dtype && !x.transposed && !evens_first) return;
    const Tile copy = Tile::dense(copy_.emplace(rows * depth * item_size(dtype)).data(), dtype, rows, depth);
    const Tile source{const_cast<std::byte*>(x.at(0, 0)), x.dtype, rows, depth, x.transposed ? 1 : x.pitch,
                      x.transposed ? x.pitch : 1};
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t col = 0; col < depth; col += tile_elements) {
        const int64_t count = std::min(tile_elements, depth - col);
        transfer(copy.part(row, col, 1, count), source.part(row, col, 1, count));
      }
      for (int64_t col = 0; col + 32 <= depth && evens_first; col += 32)
        put_evens_first(reinterpret_cast<float*>(copy.at(row, col)));
    }
    matrix = {copy.data, dtype, depth};
  }

  Matrix matrix;

 private:
  static void put_evens_first(float* x) {
    float given[32];
    std::memcpy(given, x, sizeof(given));
    for (int i = 0; i < 16; ++i) {
      x[i] = given[2 * i];
      x[16 + i] = given[2 * i + 1];
    }
  }

  std::optional<Scratch> copy_;
};

/// Leaves in `out` what the product is to be added to.
void start_sums(const Gemm& p) {
  const int64_t size = item_size(p.dtype);
  const int64_t run = p.out_pitch == p.n && p.bias == nullptr ? p.m * p.n : p.n;
  for (int64_t row = 0; row * run < p.m * p.n && !p.accumulate; ++row) {
    std::byte* const out = static_cast<std::byte*>(p.out) + row * p.out_pitch * size;
    p.bias != nullptr ? std::memcpy(out, p.bias, run * size) : std::memset(out, 0, run * size);
  }
}

void dot_products(const Gemm& p, const DotProducts::Rows& few, const DotProducts::Rows& many, DType dtype_of_many) {
  start_sums(p);
  on_active_isa([&](auto isa) { add_dot_products<isa>({p.out, few, many, dtype_of_many, p.k}); });
}

/// Where the sums run along memory, a few of them are finished at a time, so that the matrix is still read in order.
void long_vector_product(const Gemm& p) {
  const bool column = p.n == 1;
  const int64_t results = p.m * p.n;
  const int64_t step = (column ? p.a : p.b).transposed != column ? 4 : results;
  for (int64_t first = 0; first < results; first += step) {
    const int64_t count = std::min(step, results - first);
    by_halves(plain_gemm, column ? p.part(first, 0, count, 1) : p.part(0, first, 1, count));
  }
}

}  // namespace

Gemm Gemm::part(int64_t row, int64_t col, int64_t rows, int64_t cols) const {
  const int64_t size = item_size(dtype);
  return {dtype,
          rows,
          cols,
          k,
          out != nullptr ? static_cast<std::byte*>(out) + (row * out_pitch + col) * size : nullptr,
          out_pitch,
          a.from(row, 0),
          b.data != nullptr ? b.from(0, col) : b,
          accumulate,
          bias != nullptr ? static_cast<const std::byte*>(bias) + col * size : nullptr};
}

void by_halves(GemmMethod method, const Gemm& p) {
  const int64_t size = item_size(p.dtype);
  const Scratch later(p.m * p.n * size);
  Gemm first = p;
  first.k = round_up(p.k / 2, 32);
  method(first);
  method({p.dtype, p.m, p.n, p.k - first.k, later.data(), p.n, p.a.from(0, first.k), p.b.from(first.k, 0)});
  const MapLoop add = map_kernel(Elementwise::add, p.dtype).loop;
  const int64_t run = p.out_pitch == p.n ? p.m * p.n : p.n;
  for (int64_t row = 0; row * run < p.m * p.n; ++row) {
    std::byte* const out = static_cast<std::byte*>(p.out) + row * p.out_pitch * size;
    const MapInput terms[] = {{out, false}, {later.data() + row * run * size, false}};
    add(out, terms, run);
  }
}

void shallow_gemm(const Gemm& p) {
  constexpr int64_t depth = 16;
  if (p.k > depth * deepest_block) return by_halves(shallow_gemm, p);
  const GemmLoops loops = p.b.dtype == p.dtype
                              ? loops_for(p.dtype, p.dtype, p.dtype)
                              : active_gemm_loops(p.b.dtype == DType::bfloat16 ? Multiplier::float32_by_bfloat16
                                                                               : Multiplier::float32_by_float16);
  const FewRows few(p.a, p.m, p.k, p.dtype);
  int64_t inner = 0;
  for (; p.k - inner > depth; inner += depth) {
    const bool adds = p.accumulate || inner > 0;
    loops.multiply({.out = p.out,
                    .out_pitch = p.out_pitch,
                    .a = few.matrix.at(0, inner),
                    .a_row_step = few.matrix.pitch,
                    .a_depth_step = 1,
                    .b = p.b.at(inner, 0),
                    .b_pitch = p.b.pitch,
                    .b_panel_step = loops.panel_cols,
                    .rows = p.m,
                    .cols = p.n,
                    .depth = depth,
                    .addend = adds ? p.out : p.bias,
                    .addend_pitch = adds ? p.out_pitch : 0});
  }
  // A row's last vector reaches past its end, where after the last row there may be no memory.
  blocked_gemm(
      {p.dtype, p.m, p.n, p.k - inner, p.out, p.out_pitch, few.matrix.from(0, inner), p.b.from(inner, 0), true});
}

void few_rows_gemm(const Gemm& p) {
  if (p.k > 128 * deepest_block) return by_halves(few_rows_gemm, p);
  const FewRows few(p.a, p.m, p.k, p.dtype, p.b.dtype == DType::bfloat16);
  dot_products(p, {few.matrix.data, few.matrix.pitch, p.m, p.out_pitch}, {p.b.data, p.b.pitch, p.n, 1}, p.b.dtype);
}

void few_columns_gemm(const Gemm& p) {
  if (p.k > 128 * deepest_block) return by_halves(few_columns_gemm, p);
  const FewRows few(p.b.transpose(), p.n, p.k, p.dtype, p.a.dtype == DType::bfloat16);
  dot_products(p, {few.matrix.data, few.matrix.pitch, p.n, 1}, {p.a.data, p.a.pitch, p.m, p.out_pitch}, p.a.dtype);
}

void plain_gemm(const Gemm& p) {
  // Eigen spreads a sum over four lanes at least, or adds four columns at a time, but takes a single one in order.
  if (is_floating(p.dtype) && p.k > (p.m * p.n == 1 ? 1 : 4) * deepest_block) return long_vector_product(p);
  start_sums(p);
  on_active_isa([&](auto isa) { add_plain_gemm<isa>(p); });
}

GemmMethod method_for(const Gemm& p) {
  const bool converts = p.a.dtype != p.dtype || p.b.dtype != p.dtype;
  if (!is_floating(p.dtype)) return converts ? blocked_gemm : plain_gemm;
  // The lanes of each dot product are added up at its end, which only a long one is worth.
  if (p.m <= most_few && p.b.transposed && p.k >= 32 * p.m) return few_rows_gemm;
  if (p.n <= 4 && !p.a.transposed && p.k >= 32 * p.n) return few_columns_gemm;
  if (!converts && (p.m == 1 || p.n == 1)) return plain_gemm;
  // It rounds once for each few rows of `b`, so a very long sum is not for it.
  const bool is_large = p.n >= 256 && p.k * p.n >= 1 << 19;
  if (p.m <= most_few && !p.b.transposed && p.k >= 64 && p.k <= 16384 && (is_large || (p.m == 1 && p.n >= 16)))
    return shallow_gemm;
  return blocked_gemm;
}

void gemm(const Gemm& p) { method_for(p)(p); }

}  // namespace subgrad::detail::kernels::cpu
