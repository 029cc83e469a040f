#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/dispatch.hpp>
#include <subgrad/core/kernels/matmul.hpp>

#include <algorithm>
#include <optional>

namespace subgrad::detail::kernels {
namespace {

/// Multiply-adds that take as long as streaming one element.
constexpr int64_t products_per_element = 8;

std::optional<Matrix> as_matrix(const std::byte* data, const Layout& layout) {
  const size_t last = layout.rank() - 1;
  for (const bool transposed : {false, true}) {
    const size_t fast = transposed ? last - 1 : last;
    const size_t slow = transposed ? last : last - 1;
    const int64_t pitch = layout.shape()[slow] == 1 ? layout.shape()[fast] : layout.strides()[slow];
    if ((layout.shape()[fast] == 1 || layout.strides()[fast] == 1) && pitch >= layout.shape()[fast]) {
      return Matrix{data, pitch, transposed};
    }
  }
  return std::nullopt;
}

/// The matrix at `batch` among those of `shape`, from element (`row`, `col`) on.
Matrix matrix_at(const Array& array, const Shape& shape, int64_t batch, int64_t row, int64_t col) {
  const Layout& layout = *array.layout;
  int64_t offset = row * layout.strides()[layout.rank() - 2] + col * layout.strides().back();
  for (size_t back = 3; back <= layout.rank(); batch /= shape[shape.size() - back++]) {
    const size_t axis = layout.rank() - back;
    offset += batch % layout.shape()[axis] * layout.strides()[axis];
  }
  return *as_matrix(array.data + offset * item_size(array.dtype), layout);
}

struct TileSize {
  int64_t rows;
  int64_t cols;
};

/// Each tile packs its operands anew, so tiles stay as large as they can: a product is halved once if it is worth two
/// threads, and further only while that costs little. The thread count has no say, so it cannot change a result.
TileSize tile_size(int64_t batches, int64_t m, int64_t n, int64_t k) {
  TileSize tile{m, n};
  for (int64_t tiles = batches; tiles < 64; tiles *= 2) {
    int64_t& longer = tile.rows >= tile.cols ? tile.rows : tile.cols;
    const bool worth_two = tile.rows * tile.cols >= 2 * parallel_grain * products_per_element / k;
    if (!worth_two || longer < (tiles == 1 ? 32 : 768)) break;
    longer = ceil_div(longer, 32) * 16;
  }
  return tile;
}

}  // namespace

void gemm(const Product& product) {
  on_active_isa([&](auto isa) { gemm_on<isa>(product); });
}

bool is_matrix_layout(const Layout& layout) { return as_matrix(nullptr, layout).has_value(); }

void matmul(const Array& out, const Array& a, const Array& b) {
  const Shape& shape = out.layout->shape();
  const int64_t m = shape[shape.size() - 2];
  const int64_t n = shape.back();
  const int64_t k = a.layout->shape().back();
  const int64_t batches = out.layout->numel() / (m * n);
  const TileSize tile = tile_size(batches, m, n, k);
  const int64_t down = ceil_div(m, tile.rows);
  const int64_t across = ceil_div(n, tile.cols);
  const int64_t cost = ceil_div(tile.rows * tile.cols, products_per_element) * k;
  parallel_for(batches * down * across, cost, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t batch = index / (down * across);
      const int64_t row = index / across % down * tile.rows;
      const int64_t col = index % across * tile.cols;
      gemm({out.dtype, std::min(tile.rows, m - row), std::min(tile.cols, n - col), k,
            out.data + ((batch * m + row) * n + col) * item_size(out.dtype), n, matrix_at(a, shape, batch, row, 0),
            matrix_at(b, shape, batch, 0, col)});
    }
  });
}

}  // namespace subgrad::detail::kernels
