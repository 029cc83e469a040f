#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/memory/lines.hpp>
#include <subgrad/core/kernels/cpu/reduce/prod.hpp>

#include <algorithm>

namespace subgrad::detail::kernels::cpu {
namespace {

ProdLoops active_prod_loops(DType factors) {
  return on_active_isa([&](auto isa) { return prod_loops<isa>(factors); });
}

/// Lines too few to fill a vector are each cut into `joined` interleaved parts, which are multiplied at the end.
template <class Wide>
void multiply_bundle(const Tile& out, const Tile& x) {
  const DType factors = is_floating(out.dtype) && is_floating(x.dtype) ? compute_dtype(x.dtype) : dtype_of<Wide>;
  const ProdLoops loops = active_prod_loops(factors);
  const int64_t joined = x.cols < vector_lines && x.rows > 64 ? vector_lines : 1;
  const int64_t width = joined * x.cols;
  alignas(64) Wide products[max_lines];
  alignas(64) double exponents[max_lines];
  std::fill_n(products, width, 1);
  std::fill_n(exponents, width, 0);

  const auto multiply = [&](const Tile& ready) {
    const int64_t whole = ready.rows / joined;
    loops.down_columns(products, exponents, ready.data, whole, width, joined * ready.row_stride);
    if (const int64_t left = ready.rows % joined; left > 0) {
      loops.down_columns(products, exponents, ready.at(whole * joined, 0), 1, left * x.cols, 0);
    }
  };
  if (x.dtype == factors && (joined > 1 ? x.is_dense() : x.has_contiguous_rows())) {
    multiply(x);
  } else {
    TileBuffer buffer;
    for (int64_t row = 0, most = tile_elements / width * joined; row < x.rows; row += most) {
      multiply(packed(x.part(row, 0, std::min(most, x.rows - row), x.cols), factors, buffer));
    }
  }

  if (joined > 1) {
    for (int64_t i = width; i-- > x.cols;) exponents[i - x.cols] += exponents[i];
    active_prod_loops(dtype_of<Wide>).down_columns(products, exponents, products + x.cols, joined - 1, x.cols, x.cols);
  }
  loops.finish(products, exponents, x.cols);
  transfer(out.part(0, 0, 1, x.cols), Tile::dense(reinterpret_cast<std::byte*>(products), dtype_of<Wide>, 1, x.cols));
}

}  // namespace

void multiply_along(const Array& out, const Array& x, size_t axis) {
  const Array arrays[] = {out, x};
  const auto run = is_floating(out.dtype) ? multiply_bundle<double> : multiply_bundle<int64_t>;
  for_each_bundle(arrays, axis, false, 1, [&](std::span<const Tile> bundle) { run(bundle[0], bundle[1]); });
}

}  // namespace subgrad::detail::kernels::cpu
