// Floating products go to cuBLAS or CLBlast, whose arguments are worked out here once for both.

#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

#include <algorithm>

namespace subgrad::detail::kernels::gpu {
namespace {

constexpr int64_t tile = 16;
static_assert(tile * tile == group_size);
/// A library may add the terms of a sum one after another, so it is given no more than this many.
constexpr int64_t deepest_product = 4096;

void multiply_by_halves(GpuBackend& gpu, const Call& call) {
  const Array& out = call.outputs[0];
  const Temporary later(out.shape(), out.dtype, &gpu);
  const auto multiply = [&](const Array& into, int64_t first, int64_t depth, const Array& bias) {
    const Layout& a = *call.inputs[0].layout;
    const Layout& b = *call.inputs[1].layout;
    const Layout columns = a.narrowed(a.rank() - 1, depth);
    const Layout rows = b.narrowed(b.rank() - 2, depth);
    const Array inputs[] = {call.inputs[0].viewed(columns, first * a.strides().back()),
                            call.inputs[1].viewed(rows, first * b.strides()[b.rank() - 2]), bias};
    plan(gpu, Matmul{}, {Matmul{}, {&into, 1}, inputs});
  };
  const int64_t depth = call.inputs[0].shape().back();
  const int64_t half = ceil_div(depth / 2, deepest_product) * deepest_product;
  multiply(out, 0, half, call.inputs[2]);
  multiply(later, half, depth - half, {});
  const Map add{Elementwise::add, out.dtype};
  const Array terms[] = {out, later};
  plan(gpu, add, {add, call.outputs, terms});
}

/// `arrays` are the result and the two operands. False, with nothing done, if the library cannot take them.
bool multiply_by_library(GpuBackend& gpu, std::span<const Array> arrays, const Walk& batches, bool accumulates) {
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
  const Gemm first{.dtype = arrays[0].dtype,
                   .m = shape.back(),
                   .n = shape[shape.size() - 2],
                   .k = arrays[1].shape().back(),
                   .batches = batched != nullptr ? batched->size : 1,
                   .a = matrix(2),
                   .b = matrix(1),
                   .c = matrix(0),
                   .accumulates = accumulates};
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
    if (!gpu.gemm(gemm)) return false;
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

}  // namespace

void plan(GpuBackend& gpu, const Matmul& /*matmul*/, const Call& call) {
  const Array arrays[] = {call.outputs[0], call.inputs[0], call.inputs[1]};
  if (is_floating(arrays[0].dtype) && arrays[1].shape().back() > deepest_product) return multiply_by_halves(gpu, call);
  spend_work(arrays[0].numel(), ceil_div(arrays[1].shape().back(), 8));
  const bool has_bias = call.inputs[2].present();
  if (has_bias) plan(gpu, Copy{}, {Copy{}, call.outputs, call.inputs.subspan(2)});
  const Walk batches(arrays[0].shape(), axes_except(arrays[0].layout->rank() - 2), arrays);
  if (!multiply_by_library(gpu, arrays, batches, has_bias)) multiply_by_tiles(gpu, arrays, batches, has_bias);
}

}  // namespace subgrad::detail::kernels::gpu
