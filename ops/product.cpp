#include <subgrad/core/kernels/product.hpp>
#include <subgrad/ops/copies.hpp>
#include <subgrad/ops/product.hpp>
#include <subgrad/ops/reduction.hpp>
#include <subgrad/ops/rows.hpp>
#include <subgrad/ops/scan.hpp>
#include <subgrad/ops/scanning.hpp>
#include <subgrad/ops/views.hpp>

namespace subgrad {

using namespace detail;
using kernels::Recurrence;

namespace {

/// `x` with the values that it has as `dtype`. The kernels themselves convert to 64 bits.
Tensor factors_of(const Tensor& x, DType dtype) {
  return x.dtype() == dtype || item_size(dtype) == 8 ? x : copy_of(x, dtype);
}

Tensor products_before(const Tensor& x, Course course) {
  return cumprod(x, course.signed_axis(), {.exclusive = true, .reverse = course.reverse, .dtype = DType::float64});
}

/// The slope of x[t] is the product before it, times the sum of each later g by the factors in between. Nothing is
/// divided, so zeros are ordinary points; and a zero cuts off whatever has overflowed beyond it.
Tensor composed_gradient(const Tensor& x, const Tensor& g, Course course) {
  const Course back = course.turned();
  return gated_product(products_before(x, course), gated_scan(back.earlier(x), cast(g, DType::float64), back));
}

Tensor fused_gradient(Recurrence kind, const Tensor& x, const Tensor& g, Course course) {
  const Tensor before = products_before(x, course);
  return run_recurrence(kind, x.dtype(), {x, g, before}, course.turned());
}

/// Sees a tensor as [outer, count, inner], with all the reduced axes in the middle. That is a view if they are
/// adjacent.
class MergedAxes {
 public:
  MergedAxes(const Shape& shape, AxisSet axes) {
    const Ints reduced = axes.list();
    const size_t split = reduced.empty() ? 0 : static_cast<size_t>(reduced.back());
    for (size_t part = 0; part < 3; ++part) {
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (part != (axes.has(axis) ? 1U : axis < split ? 0U : 2U)) continue;
        order_.push_back(static_cast<int64_t>(axis));
        permuted_.push_back(shape[axis]);
        merged_[part] *= shape[axis];
      }
    }
  }

  int64_t count() const { return merged_[1]; }
  Shape result_shape() const { return {merged_[0], 1, merged_[2]}; }

  Tensor merge(const Tensor& x) const { return reshape(permute(x, order_), merged_); }
  Tensor restore(const Tensor& x) const {
    Ints inverse = order_;
    for (size_t axis = 0; axis < order_.size(); ++axis) inverse[order_[axis]] = static_cast<int64_t>(axis);
    return permute(reshape(x, permuted_), inverse);
  }

 private:
  Ints order_;
  Shape permuted_;
  Shape merged_{1, 1, 1};
};

Tensor run_product(const Tensor& x, AxisSet axes, bool keepdims, DType dtype) {
  const Shape shape = reduced_shape(x.shape(), axes, keepdims);
  if (x.numel() == 0) return filled(shape, 1, dtype);
  const MergedAxes lines(x.shape(), axes);
  Tensor y = uninitialized(shape, dtype);
  kernels::multiply_along(array_of(reshape(y, lines.result_shape())), array_of(lines.merge(factors_of(x, dtype))), 1);
  return y;
}

/// A product is the last of the running products.
Tensor product_gradient(const Tensor& x, const Tensor& g, AxisSet axes) {
  if (x.numel() == 0) return broadcast_to(with_kept_axes(g, x.shape(), axes), x.shape());
  const MergedAxes lines(x.shape(), axes);
  const Course course{1, false};
  const Tensor factors = lines.merge(x);
  const Tensor at_last = reshape(g, lines.result_shape());
  return lines.restore(
      Backward::may_fuse()
          ? fused_gradient(Recurrence::other_factors, factors, broadcast_to(at_last, factors.shape()), course)
          : composed_gradient(factors, course.after_zeros(at_last, lines.count() - 1), course));
}

}  // namespace

Tensor prod(const Tensor& x, const Axes& axes, const SumOptions& options) {
  Op op("prod", {x}, {{"axes", axes}, {"keepdims", options.keepdims}, {"dtype", options.dtype}});
  const AxisSet reduced = checked_axes(axes, x.shape());
  op.keep_input();
  return op.record(run_product(x, reduced, options.keepdims, sum_dtype(x, options.dtype)), [=](const Backward& b) {
    return cast(product_gradient(b.input(), b.grad(), reduced), b.spec().dtype);
  });
}

Tensor cumprod(const Tensor& x, int64_t axis, const ScanOptions& options) {
  Op op("cumprod", {x},
        {{"axis", axis}, {"exclusive", options.exclusive}, {"reverse", options.reverse}, {"dtype", options.dtype}});
  const Course course{checked_axis(axis, x.shape()), options.reverse};
  const DType dtype = sum_dtype(x, options.dtype);
  const Tensor factors = factors_of(x, dtype);
  op.keep_input();
  return op.record(options.exclusive ? run_exclusive(Recurrence::product, dtype, factors, course, 1)
                                     : run_recurrence(Recurrence::product, dtype, {factors}, course),
                   [=](const Backward& b) {
                     return scan_gradient(b, course, options.exclusive, [&](const Tensor& used, const Tensor& g) {
                       return Backward::may_fuse() ? fused_gradient(Recurrence::product_gradient, used, g, course)
                                                   : composed_gradient(used, g, course);
                     });
                   });
}

std::vector<OpRow> detail::product_rows() {
  return {
      reduction_row("prod", "The product; bool and integers under 32 bits give int32.",
                    [](Inputs x, const Attrs& a) -> Outputs {
                      return {prod(x[0], a.axes(), {a.flag("keepdims"), a.optional_dtype()})};
                    },
                    {dtype_attr()}),
      scan_row(
          "cumprod", "The running product; bool and integers under 32 bits give int32.",
          [](Inputs x, const Attrs& a) -> Outputs {
            return {cumprod(x[0], a.integer("axis"), {a.flag("exclusive"), a.flag("reverse"), a.optional_dtype()})};
          },
          {dtype_attr()}),
  };
}

}  // namespace subgrad
