#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Fold;

namespace {

/// Gives each element the gradient of the result that it went into. It is a view, and costs no memory.
Tensor spread(const Tensor& g, const Spec& input, AxisSet axes) {
  return broadcast_to(with_kept_axes(cast(g, input.dtype), input.shape, axes), input.shape);
}

template <auto F>
Outputs run_sum(Inputs x, const Attrs& a) {
  return {F(x[0], a.axes(), {a.flag("keepdims"), a.optional_dtype()})};
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, const SumOptions& options) {
  if (autocast_widens({x})) return sum(as_float32(x), axes, options);
  Op op("sum", {x}, {{"axes", axes}, {"keepdims", options.keepdims}, {"dtype", options.dtype}});
  const AxisSet reduced = checked_axes(axes, x.shape());
  const DType dtype = sum_dtype(x, options.dtype);
  return op.record(
      run_reduce({Fold::sum, compute_dtype(dtype), reduced}, cast_for_kernel(x, dtype), options.keepdims, dtype),
      [=](const Backward& b) { return spread(b.grad(), b.spec(), reduced); });
}

Tensor mean(const Tensor& x, const Axes& axes, const SumOptions& options) {
  if (autocast_widens({x})) return mean(as_float32(x), axes, options);
  Op op("mean", {x}, {{"axes", axes}, {"keepdims", options.keepdims}, {"dtype", options.dtype}});
  const AxisSet reduced = checked_axes(axes, x.shape());
  const DType dtype = options.dtype.value_or(floating_dtype(x.dtype()));
  if (!is_floating(dtype)) fail<DTypeError>("a mean must be floating, not ", dtype);
  const auto count = static_cast<double>(reduced_count(x.shape(), reduced));
  // Integers are totalled in float64, which cannot wrap and is exact up to 2^53.
  const DType terms = is_floating(x.dtype()) ? dtype : DType::float64;
  return op.record(
      run_reduce({Fold::sum, compute_dtype(terms), reduced, count}, cast_for_kernel(x, terms), options.keepdims, dtype),
      [=](const Backward& b) {
        return spread(cast(b.grad(), promote(b.grad().dtype(), b.spec().dtype)) / count, b.spec(), reduced);
      });
}

std::vector<OpRow> detail::reduce_rows() {
  return {
      giving(infer::summed, reduction_row("sum", "The sum; bool and integers under 32 bits give int32.", run_sum<sum>,
                                          {dtype_attr()})),
      giving(infer::floating,
             reduction_row("mean", "The mean; bool and integers give float32.", run_sum<mean>, {dtype_attr()})),
  };
}

}  // namespace subgrad
