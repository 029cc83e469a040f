#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;

namespace {

Tensor gradient_of_copy(const Backward& b) { return cast(b.grad(), b.spec().dtype); }

}  // namespace

Tensor contiguous(const Tensor& x) { return row_major(x); }

Tensor channels_last(const Tensor& x) {
  Op op("channels_last", {x});
  if (x.rank() != 4) fail<ShapeError>("the input must be [batch, channels, height, width], not of shape ", x.shape());
  return op.record(alias_of(dense_images(x, x.dtype(), true)), [](const Backward& b) { return b.grad(); });
}

bool is_channels_last(const Tensor& x) { return layout_of(x).is_channels_last(); }

Tensor clone(const Tensor& x) {
  Op op("clone", {x});
  return op.record(copy_of(x, x.dtype()), gradient_of_copy);
}

Tensor cast(const Tensor& x, DType dtype) {
  // Code that casts just in case puts nothing on the tape.
  if (x.dtype() == dtype && (grad_enabled() || !x.requires_grad()))
    return ComposedOp("cast", {x}, {{"dtype", dtype}}).result(x);
  Op op("cast", {x}, {{"dtype", dtype}});
  return op.record(x.dtype() == dtype ? alias_of(x) : dense_images(x, dtype, is_channels_last(x)), gradient_of_copy);
}

Tensor to(const Tensor& x, Device device) {
  return x.device() == device && (grad_enabled() || !x.requires_grad()) ? x : moved_to(device, x);
}

std::vector<OpRow> detail::copy_rows() {
  return {
      unary_row("contiguous", "The values in row-major order without gaps; a copy only if needed.",
                run_unary<contiguous>),
      {.name = "channels_last",
       .summary = "The same images with the channels of each pixel side by side in memory; a copy only if needed.",
       .inputs = {{"x"}},
       .run = run_unary<channels_last>,
       .samples = {{{{2, 3, 2, 2}}}},
       .result = {infer::first_shape},
       .batch = batch::reshaping},
      unary_row("clone", "A contiguous copy.", run_unary<clone>),
      {.name = "cast",
       .summary = "The values as another dtype.",
       .inputs = {{"x"}},
       .attrs = {dtype_attr(true)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {cast(x[0], *a.optional_dtype())}; },
       .samples = {{{{3, 7}}, {{"dtype", DType::float64}}}, {{{3, 7}}, {{"dtype", DType::int32}}}},
       .batch = batch::elementwise},
  };
}

}  // namespace subgrad
