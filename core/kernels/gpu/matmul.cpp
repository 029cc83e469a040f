// Floating products go to cuBLAS or CLBlast, whose arguments are worked out here once for both.

#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

#include <algorithm>

namespace subgrad::detail::kernels::gpu {
namespace {

constexpr int64_t tile = 16;
static_assert(tile * tile == group_size);
/// A library may add the terms of a sum one after another, so it is given no more than this many. Rounding to a half
/// type hides the drift of many more.
constexpr int64_t deepest_product = 4096;
constexpr int64_t deepest_half_product = 1 << 16;
/// The most that CUDA's grids have room for.
constexpr int64_t most_batches = 65535;

/// out = a b + bias, as in `NarrowMatmul`.
struct Product {
  int64_t depth() const { return a.shape().back(); }

  Array out;
  Array a;
  Array b;
  Array bias;
};

void multiply(GpuBackend& gpu, const Product& product);

void add(GpuBackend& gpu, const Array& out, const Array& more) {
  const Array terms[] = {out, more};
  map(gpu, expression_of(Elementwise::add), out.dtype, out, terms);
}

/// Only `depth` terms of each sum, from `first` on.
void multiply_part(GpuBackend& gpu, const Product& p, int64_t first, int64_t depth) {
  const Layout& a = *p.a.layout;
  const Layout& b = *p.b.layout;
  const Layout columns = a.narrowed(a.rank() - 1, depth);
  const Layout rows = b.narrowed(b.rank() - 2, depth);
  multiply(gpu, {p.out, p.a.viewed(columns, first * a.strides().back()),
                 p.b.viewed(rows, first * b.strides()[b.rank() - 2]), p.bias});
}

void multiply_by_halves(GpuBackend& gpu, const Product& p) {
  const Temporary later(p.out.shape(), p.out.dtype, &gpu);
  const int64_t half = ceil_div(p.depth() / 2, deepest_product) * deepest_product;
  multiply_part(gpu, p, 0, half);
  multiply_part(gpu, {later, p.a, p.b, {}}, half, p.depth() - half);
  add(gpu, p.out, later);
}

/// A small matrix that is very deep, such as a weight's gradient: the pieces of its sums are one batch of products.
void multiply_by_pieces(GpuBackend& gpu, const Product& p) {
  const int64_t m = p.out.shape()[0];
  const int64_t n = p.out.shape()[1];
  const int64_t whole = (p.depth() - 1) / deepest_product;
  const Temporary pieces({whole + 1, m, n}, p.out.dtype, &gpu);
  const Strides& of_a = p.a.layout->strides();
  const Strides& of_b = p.b.layout->strides();
  const Layout outs({whole, m, n});
  const Layout lefts({whole, m, deepest_product}, {deepest_product * of_a[1], of_a[0], of_a[1]});
  const Layout rights({whole, deepest_product, n}, {deepest_product * of_b[0], of_b[0], of_b[1]});
  multiply(gpu, {pieces.array().viewed(outs), p.a.viewed(lefts), p.b.viewed(rights), {}});
  multiply_part(gpu, {pieces.array().viewed(*p.out.layout, outs.numel()), p.a, p.b, p.bias}, whole * deepest_product,
                p.depth() - whole * deepest_product);
  const Reduce sum{Fold::sum, p.out.dtype, only_axis(0)};
  plan(gpu, sum, {sum, {&p.out, 1}, {&pieces.array(), 1}});
}

/// With the result, and if asked the factors, in the dtype that it computes in.
void multiply_widened(GpuBackend& gpu, const Product& p, bool widens_factors) {
  const DType compute = compute_dtype(p.out.dtype);
  std::optional<Temporary> wide[3];
  const auto factor = [&](const Array& x, std::optional<Temporary>& room) {
    if (!widens_factors || x.dtype == compute) return x;
    copy(gpu, room.emplace(x.shape(), compute, &gpu), x);
    return room->array();
  };
  const Array out = p.out.dtype == compute ? p.out : wide[0].emplace(p.out.shape(), compute, &gpu).array();
  multiply(gpu, {out, factor(p.a, wide[1]), factor(p.b, wide[2]), p.bias});
  if (wide[0]) copy(gpu, p.out, out);
}

/// `arrays` are the result and the two operands, and a `bias` has the result's dtype. False if the library cannot take
/// them.
bool multiply_by_library(GpuBackend& gpu, std::span<const Array> arrays, const Walk& batches, bool accumulates,
                         const Array& bias = {}) {
  const Shape& shape = arrays[0].shape();
  if (!is_floating(arrays[0].dtype)) return false;

  // The library takes one axis of batches, whose strides are not negative. The longest goes to it, and the rest are a
  // loop.
  const auto fits = [](int64_t number) { return number >= 0 && number <= INT32_MAX; };
  const Walk::Axis* batched = nullptr;
  for (const Walk::Axis& axis : batches.axes()) {
    if (!fits(axis.size) || !std::ranges::all_of(axis.strides, fits)) continue;
    if (batched == nullptr || axis.size > batched->size) batched = &axis;
  }
  const auto matrix = [&](size_t k) {
    const MatrixLayout layout = *matrix_layout(*arrays[k].layout);
    return GemmMatrix{arrays[k].buffer->handle, arrays[k].offset() / item_size(arrays[k].dtype), layout.pitch,
                      batched != nullptr ? batched->strides[k] : 0, layout.transposed};
  };
  // Read as column-major, each matrix is its transpose, and the transpose of a b is that of b times that of a.
  Gemm first{.dtype = arrays[1].dtype,
             .result = arrays[0].dtype,
             .m = shape.back(),
             .n = shape[shape.size() - 2],
             .k = arrays[1].shape().back(),
             .batches = batched != nullptr ? batched->size : 1,
             .a = matrix(2),
             .b = matrix(1),
             .c = matrix(0),
             .accumulates = accumulates,
             .bias = {}};
  if (bias.present()) first.bias = {bias.buffer->handle, bias.offset() / item_size(bias.dtype), first.m, 0};
  if (!std::ranges::all_of(std::array{first.m, first.n, first.k, first.a.leading, first.b.leading}, fits)) return false;

  for (int64_t index = 0; index < batches.count() / first.batches; ++index) {
    Gemm gemm = first;
    int64_t rest = index;
    for (const Walk::Axis& axis : batches.axes()) {
      if (&axis == batched) continue;
      const int64_t position = std::exchange(rest, rest / axis.size) % axis.size;
      gemm.c.offset += position * axis.strides[0];
      gemm.b.offset += position * axis.strides[1];
      gemm.a.offset += position * axis.strides[2];
    }
    for (int64_t done = 0; done < first.batches; done += most_batches) {
      gemm.batches = std::min(first.batches - done, most_batches);
      if (!gpu.gemm(gemm)) return false;
      for (GemmMatrix* const part : {&gemm.a, &gemm.b, &gemm.c}) part->offset += most_batches * part->batch_stride;
    }
  }
  return true;
}

void multiply_by_tiles(GpuBackend& gpu, std::span<const Array> arrays, Walk batches, bool accumulates) {
  const Array& out = arrays[0];
  const int64_t m = out.shape()[out.shape().size() - 2];
  const int64_t n = out.shape().back();
  Program program(gpu, out.dtype);
  const auto element = [&](size_t k) {
    const Strides& strides = arrays[k].layout->strides();
    const std::string start = batches.offset(program, k, "batch");
    const std::string row_stride = program.integer(strides[strides.size() - 2]);
    const std::string col_stride = program.integer(strides.back());
    return program.load(arrays[k], cat(start, " + (row) * ", row_stride, " + (col) * ", col_stride), out.dtype);
  };
  program.define("LEFT(batch, row, col)", element(1));
  program.define("RIGHT(batch, row, col)", element(2));
  program.define("OUT", program.pointer(out));
  program.set("M", m);
  program.set("N", n);
  program.set("K", arrays[1].shape().back());
  program.set("ACCUMULATES", accumulates ? 1 : 0);
  program.define("TILE", std::to_string(tile));
  program.launch({"matmul"}, batches.count() * ceil_div(m, tile) * ceil_div(n, tile));
}

void multiply(GpuBackend& gpu, const Product& p) {
  const DType compute = compute_dtype(p.out.dtype);
  const bool is_narrow = p.a.dtype != compute || p.b.dtype != compute || p.out.dtype != compute;
  const bool suits_tensor_cores = is_floating(compute) && gpu.properties().capability > 0 && p.a.dtype == p.b.dtype &&
                                  (p.out.dtype == compute || p.out.dtype == p.a.dtype);
  if (is_narrow && !suits_tensor_cores) return multiply_widened(gpu, p, true);
  if (p.out.dtype != compute && p.depth() > deepest_half_product) return multiply_widened(gpu, p, false);
  if (p.out.dtype == compute && is_floating(compute) && p.depth() > deepest_product) {
    const bool is_small = p.out.layout->rank() == 2 && p.out.numel() * (p.depth() / deepest_product) <= p.a.numel();
    return is_small ? multiply_by_pieces(gpu, p) : multiply_by_halves(gpu, p);
  }

  const Array arrays[] = {p.out, p.a, p.b};
  const Walk batches(p.out.shape(), axes_except(p.out.layout->rank() - 2), arrays);
  const bool has_bias = p.bias.present();
  if (has_bias) {
    // A result is narrow only if its bias was, so nothing is lost here.
    std::optional<Temporary> narrowed;
    if (p.bias.dtype != p.out.dtype) copy(gpu, narrowed.emplace(p.bias.shape(), p.out.dtype, &gpu), p.bias);
    if (multiply_by_library(gpu, arrays, batches, false, narrowed ? narrowed->array() : p.bias)) return;
    if (p.out.dtype != compute) return multiply_widened(gpu, p, false);
    copy(gpu, p.out, p.bias);
  }
  if (multiply_by_library(gpu, arrays, batches, has_bias)) return;
  if (is_narrow) return multiply_widened(gpu, p, true);
  // The library may have taken some of the batches.
  if (has_bias) copy(gpu, p.out, p.bias);
  multiply_by_tiles(gpu, arrays, batches, has_bias);
}

}  // namespace

void plan(GpuBackend& gpu, const Matmul& /*matmul*/, const Call& call) {
  const Product product{call.outputs[0], call.inputs[0], call.inputs[1], call.inputs[2]};
  spend_work(product.out.numel(), ceil_div(product.depth(), 8));
  multiply(gpu, product);
}

void plan(GpuBackend& gpu, const NarrowMatmul& /*matmul*/, const Call& call) { plan(gpu, Matmul{}, call); }

}  // namespace subgrad::detail::kernels::gpu
