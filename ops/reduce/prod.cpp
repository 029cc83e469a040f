#include <subgrad/core/launch.hpp>
#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/reduce/prod.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/reduce/scan.hpp>
#include <subgrad/ops/reduce/scan_axis.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Recurrence;

namespace {

/// `x` with the values that it has as `dtype`. The kernels themselves convert to 64 bits.
Tensor factors_of(const Tensor& x, DType dtype) {
  return x.dtype() == dtype || item_size(dtype) == 8 ? x : copy_of(x, dtype);
}

Tensor products_before(const Tensor& x, ScanAxis along) {
  return cumprod(x, along.signed_axis(), {.exclusive = true, .reverse = along.reverse, .dtype = DType::float64});
}

/// The slope of x[t] is the product before it, times the sum of each later g by the factors in between. Nothing is
/// divided, so zeros are ordinary points; and a zero cuts off whatever has overflowed beyond it.
Tensor composed_gradient(const Tensor& x, const Tensor& g, ScanAxis along) {
  const ScanAxis back = along.turned();
  return gated_product(products_before(x, along), gated_scan(back.earlier(x), cast(g, DType::float64), back));
}

Tensor fused_product_gradient(Recurrence kind, const Tensor& x, const Tensor& g, ScanAxis along) {
  const Tensor before = products_before(x, along);
  return run_recurrence(kind, x.dtype(), {x, g, before}, along.turned());
}

Tensor run_product(const Tensor& x, AxisSet axes, bool keepdims, DType dtype) {
  const Shape shape = reduced_shape(x.shape(), axes, keepdims);
  if (x.numel() == 0) return filled(shape, 1, dtype);
  const MergedAxes lines(x.shape(), axes);
  Tensor y = uninitialized(shape, dtype);
  launch(kernels::Reduce{kernels::Fold::product, compute_dtype(dtype), only_axis(1)},
         {reshape(y, lines.result_shape()), Tensor()}, {lines.merge(factors_of(x, dtype))});
  return y;
}

/// A product is the last of the running products.
Tensor product_gradient(const Tensor& x, const Tensor& g, AxisSet axes) {
  if (x.numel() == 0) return broadcast_to(with_kept_axes(g, x.shape(), axes), x.shape());
  const MergedAxes lines(x.shape(), axes);
  const ScanAxis along{1, false};
  const Tensor factors = lines.merge(x);
  const Tensor at_last = reshape(g, lines.result_shape());
  return lines.restore(
      Backward::may_fuse()
          ? fused_product_gradient(Recurrence::other_factors, factors, broadcast_to(at_last, factors.shape()), along)
          : composed_gradient(factors, along.after_zeros(at_last, lines.count() - 1), along));
}

}  // namespace

Tensor prod(const Tensor& x, const Axes& axes, const SumOptions& options) {
  if (autocast_widens({x})) return prod(as_float32(x), axes, options);
  Op op("prod", {x}, {{"axes", axes}, {"keepdims", options.keepdims}, {"dtype", options.dtype}});
  const AxisSet reduced = checked_axes(axes, x.shape());
  op.keep_input();
  return op.record(run_product(x, reduced, options.keepdims, sum_dtype(x, options.dtype)), [=](const Backward& b) {
    return cast(product_gradient(b.input(), b.grad(), reduced), b.spec().dtype);
  });
}

Tensor cumprod(const Tensor& x, int64_t axis, const ScanOptions& options) {
  if (autocast_widens({x})) return cumprod(as_float32(x), axis, options);
  Op op("cumprod", {x},
        {{"axis", axis}, {"exclusive", options.exclusive}, {"reverse", options.reverse}, {"dtype", options.dtype}});
  const ScanAxis along{checked_axis(axis, x.shape()), options.reverse};
  const DType dtype = sum_dtype(x, options.dtype);
  const Tensor factors = factors_of(x, dtype);
  op.keep_input();
  return op.record(options.exclusive ? run_exclusive(Recurrence::product, dtype, factors, along, 1)
                                     : run_recurrence(Recurrence::product, dtype, {factors}, along),
                   [=](const Backward& b) {
                     return scan_gradient(b, along, options.exclusive, [&](const Tensor& used, const Tensor& g) {
                       return Backward::may_fuse()
                                  ? fused_product_gradient(Recurrence::product_gradient, used, g, along)
                                  : composed_gradient(used, g, along);
                     });
                   });
}

std::vector<OpRow> detail::product_rows() {
  return {
      giving(infer::summed, reduction_row("prod", "The product; bool and integers under 32 bits give int32.",
                                          [](Inputs x, const Attrs& a) -> Outputs {
                                            return {prod(x[0], a.axes(), {a.flag("keepdims"), a.optional_dtype()})};
                                          },
                                          {dtype_attr()})),
      giving(
          infer::summed,
          scan_row(
              "cumprod", "The running product; bool and integers under 32 bits give int32.",
              [](Inputs x, const Attrs& a) -> Outputs {
                return {cumprod(x[0], a.integer("axis"), {a.flag("exclusive"), a.flag("reverse"), a.optional_dtype()})};
              },
              {dtype_attr()})),
  };
}

}  // namespace subgrad
