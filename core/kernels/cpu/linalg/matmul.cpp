#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/kernels/cpu/linalg/gemm_methods.hpp>
#include <subgrad/core/kernels/cpu/linalg/packing.hpp>
#include <subgrad/core/kernels/cpu/memory/tile.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>

namespace subgrad::detail::kernels::cpu {
namespace {

/// Multiply-adds that take as long as streaming one element.
constexpr int64_t products_per_element = 8;
/// The shortest part of a sum that is worth a result of its own.
constexpr int64_t deep_part = 2048;
/// Above this many elements, a result has enough tiles for any number of threads.
constexpr int64_t largest_deep_result = 1 << 16;

/// A stack of matrices that broadcasts to `shape`.
class Stack {
 public:
  Stack(const Array& array, const Shape& shape) : array_(array), shape_(shape), first_(*matrix_layout(*array.layout)) {}

  Matrix at(int64_t batch) const {
    const Layout& layout = *array_.layout;
    int64_t offset = 0;
    for (size_t back = 3; back <= layout.rank(); batch /= shape_[shape_.size() - back++]) {
      const size_t axis = layout.rank() - back;
      offset += batch % layout.shape()[axis] * layout.strides()[axis];
    }
    return {array_.data + offset * item_size(array_.dtype), array_.dtype, first_.pitch, first_.transposed};
  }

 private:
  Array array_;
  const Shape& shape_;
  MatrixLayout first_;
};

struct TileSize {
  int64_t rows;
  int64_t cols;
};

/// The work of one step along the depth, as `parallel_for` counts it. With few rows or columns it is the reading.
int64_t cost_per_depth(int64_t rows, int64_t cols, GemmMethod method) {
  if (method == plain_gemm) return rows * cols;
  return std::max(ceil_div(rows * cols, products_per_element), method == blocked_gemm ? 0 : std::max(rows, cols));
}

/// Each tile packs its operands anew, so the result is cut into as few as will keep `threads` evenly busy.
TileSize tile_size(int64_t batches, const Gemm& p, GemmMethod method) {
  // Where the cuts could change a result, their number is fixed.
  const int64_t threads = method != plain_gemm ? num_threads() : 8;
  const int64_t worthwhile = cost_per_depth(p.m, p.n, method) / ceil_div(parallel_grain, p.k);
  const int64_t wanted = batches >= 8 * threads ? 1 : threads / std::gcd(batches, threads);
  int64_t down = 1;
  int64_t across = 1;
  for (int64_t left = std::min(wanted, worthwhile), factor = 2; left > 1;) {
    if (left % factor != 0) {
      ++factor;
      continue;
    }
    // Threads that share rows steal cache lines from each other, so many rows are cut though each part packs all of
    // `b`.
    const int64_t rows = p.m / down;
    ((rows >= 256 ? 4 * rows : rows) >= p.n / across ? down : across) *= factor;
    left /= factor;
  }
  return {std::min(p.m, ceil_div(p.m, 2 * down) * 2), std::min(p.n, ceil_div(p.n, 16 * across) * 16)};
}

/// For an `out` of a narrower `dtype`. The sums of one piece at a time stay in the cache.
void narrowed_product(GemmMethod method, Gemm p, DType dtype) {
  auto* const out = static_cast<std::byte*>(p.out);
  const int64_t pitch = p.out_pitch;
  const int64_t cols = round_up(even_size(p.n, std::max<int64_t>(512, (1 << 18) / p.m)), 16);
  const int64_t rows = even_size(p.m, (1 << 18) / cols);
  const Scratch sums(rows * cols * item_size(p.dtype));
  const Converter convert(dtype, p.dtype);
  p.out = nullptr;
  for (int64_t row = 0; row < p.m; row += rows) {
    for (int64_t col = 0; col < p.n; col += cols) {
      Gemm piece = p.part(row, col, std::min(rows, p.m - row), std::min(cols, p.n - col));
      piece.out = sums.data();
      piece.out_pitch = piece.n;
      method(piece);
      for (int64_t i = 0; i < piece.m; ++i)
        convert(out + ((row + i) * pitch + col) * item_size(dtype), sums.data() + i * piece.n * item_size(p.dtype),
                piece.n);
    }
  }
}

/// Computes `product(batch)` for each matrix of `out`, on threads. They are of one kind of shape, and have no `out`
/// yet.
template <class Product>
void multiply_by_tiles(const Array& out, Product product, const ProductExtras& extras = {}) {
  const Gemm first = product(0);
  const int64_t batches = out.numel() / (first.m * first.n);
  const GemmMethod method = method_for(first);
  const TileSize tile = tile_size(batches, first, method);
  const int64_t down = ceil_div(first.m, tile.rows);
  const int64_t across = ceil_div(first.n, tile.cols);
  const int64_t cost = cost_per_depth(tile.rows, tile.cols, method) * (first.k + 8) + 256;
  parallel_for(batches * down * across, cost, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      // Divisions would show in a stack of small products, which are never cut.
      const bool cut = down * across > 1;
      const int64_t batch = cut ? index / (down * across) : index;
      const int64_t row = cut ? index / across % down * tile.rows : 0;
      const int64_t col = cut ? index % across * tile.cols : 0;
      std::byte* const place = out.data + ((batch * first.m + row) * first.n + col) * item_size(out.dtype);
      Gemm p = product(batch);
      if (cut) p = p.part(row, col, std::min(tile.rows, p.m - row), std::min(tile.cols, p.n - col));
      p.out = place;
      p.out_pitch = first.n;
      out.dtype == p.dtype ? method(p) : narrowed_product(method, p, out.dtype);
      extras.done({batch * first.m + row, batch * first.m + row + p.m}, {col, col + p.n});
    }
  });
}

/// A small result with long sums, as in the weight gradient of a narrow layer: the threads take parts of each sum.
void deep_product(const Array& out, const Gemm& p) {
  const int64_t depth = ceil_div(p.k, static_cast<int64_t>(std::bit_floor(std::min<uint64_t>(p.k / deep_part, 64))));
  const Temporary parts({ceil_div(p.k, depth), p.m, p.n}, p.dtype);
  multiply_by_tiles(parts, [&](int64_t part) {
    return Gemm{p.dtype,
                p.m,
                p.n,
                std::min(depth, p.k - part * depth),
                nullptr,
                0,
                p.a.from(0, part * depth),
                p.b.from(part * depth, 0)};
  });
  reduce({Fold::sum, p.dtype}, out, parts, only_axis(0));
}

/// With `b` packed as a whole, the result can be made in strips that are finished while they are in the cache.
void multiply_by_strips(const Array& out, Gemm p, const ProductExtras& extras) {
  const auto packed = extras.packed([&] {
    auto matrix = std::make_unique<PackedMatrix>(loops_for(p.dtype, p.a.dtype, p.b.dtype), p.k, p.n);
    constexpr int64_t width = PackedMatrix::col_granule;
    parallel_for(ceil_div(p.n, width), 2 * p.k * width, [&](int64_t begin, int64_t end) {
      matrix->pack(p.b.from(0, begin * width), {begin * width, std::min(end * width, p.n)});
    });
    return matrix;
  });
  p.out = out.data;
  p.out_pitch = p.n;
  // The threads share the larger factor. A large `b` is read once for each strip, which should then be long.
  const int64_t threads = num_threads();
  const bool is_large = p.k * p.n > 1 << 16;
  const bool is_by_rows = p.m >= 24 * threads && (!is_large || p.m >= p.n);
  const auto cut = [&](int64_t size, int64_t longest, bool is_shared, int64_t granule) {
    return round_up(ceil_div(size, round_up(ceil_div(size, longest), is_shared ? threads : 1)), granule);
  };
  const int64_t strip = cut(p.m, is_large ? 192 : std::clamp<int64_t>((1 << 14) / p.n, 48, 384), is_by_rows, 6);
  const int64_t share = cut(p.n, 512, !is_by_rows, (*packed)->pitch());
  const int64_t strips = ceil_div(p.m, strip);
  const int64_t shares = ceil_div(p.n, share);
  const int64_t cost = ceil_div(strip * std::min(share, p.n), products_per_element) * (p.k + 8);
  parallel_for(shares * strips, cost, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const Interval rows = piece(is_by_rows ? task / shares : task % strips, strip, p.m);
      const Interval cols = piece(is_by_rows ? task % shares : task / strips, share, p.n);
      (*packed)->multiply(p.part(rows.begin, cols.begin, rows.size(), cols.size()), 0, cols.begin);
      extras.done(rows, cols);
    }
  });
}

}  // namespace

void ProductExtras::all_done(int64_t rows, int64_t cols) const {
  if (finish != nullptr)
    parallel_for(rows, 2 * cols, [&](int64_t begin, int64_t end) { done({begin, end}, {0, cols}); });
}

void matmul(const Array& out, const Array& a, const Array& b, const Array* bias, const ProductExtras& extras) {
  const Shape& shape = out.layout->shape();
  const Stack left(a, shape);
  const Stack right(b, shape);
  const int64_t m = shape[shape.size() - 2];
  const int64_t n = shape.back();
  const int64_t k = a.shape().back();
  const auto product = [&, compute = compute_dtype(out.dtype)](int64_t batch) {
    return Gemm{
        compute, m, n, k, nullptr, 0, left.at(batch), right.at(batch), false, bias != nullptr ? bias->data : nullptr};
  };
  // A few rows by a large matrix should read it in order.
  const bool is_small = m * n <= deep_part || (m * n <= largest_deep_result && std::min(m, n) > most_few);
  if (is_small && out.numel() == m * n && bias == nullptr && k >= 2 * deep_part) {
    deep_product(out, product(0));
    return extras.all_done(m, n);
  }
  // Packing for one call pays if the result is too large for the cache.
  const bool packs = extras.kept != nullptr || (extras.finish != nullptr && m * n > largest_deep_result && m >= 4 * k);
  if (const Gemm p = product(0); packs && out.numel() == m * n && out.dtype == p.dtype && is_floating(p.dtype) &&
                                 !p.a.transposed && method_for(p) == blocked_gemm && k <= 32 * deepest_block)
    return multiply_by_strips(out, p, extras);
  multiply_by_tiles(out, product, extras);
}

}  // namespace subgrad::detail::kernels::cpu
