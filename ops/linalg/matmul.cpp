#include <subgrad/core/launch.hpp>
#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/linalg/matmul.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;

namespace {

Shape without_last(const Shape& shape, size_t count) {
  return Shape(std::span<const int64_t>(shape).first(shape.size() - count));
}

Tensor as_matrices(const Tensor& x, DType dtype) {
  return x.dtype() == dtype && kernels::matrix_layout(layout_of(x)) ? x : copy_of(x, dtype);
}

/// A stack of matrices as one tall matrix.
Tensor stacked_rows(const Tensor& x) {
  return x.rank() == 2 ? x : reshape(x, {numel(without_last(x.shape(), 1)), x.size(-1)});
}

/// The dtype in which `NarrowMatmul` takes a factor.
DType narrow_dtype(const Tensor& factor, const Tensor& other, DType compute) {
  if (compute_dtype(factor.dtype()) != compute) return compute;
  return is_floating(compute) || std::max(item_size(factor.dtype()), item_size(other.dtype())) <= 2 ? factor.dtype()
                                                                                                    : compute;
}

/// Whether `x` is a stack that repeats one matrix, as a weight is for per-example gradients.
bool repeats_one_matrix(const Tensor& x) {
  const Layout stored = layout_of(x).without_repeats();
  return numel(without_last(x.shape(), 2)) > 1 && numel(without_last(stored.shape(), 2)) == 1;
}

Tensor first_matrix(const Tensor& x) {
  const auto last_two = [](std::span<const int64_t> all) { return Ints(all.last(2)); };
  return view_of(x, {last_two(x.shape()), last_two(x.strides())});
}

/// The product, plus a row of `bias`, as a new tensor of `dtype`.
Tensor run_product(const Tensor& x, const Tensor& y, DType dtype, const Tensor& bias = {}) {
  Shape shape = broadcast_shapes(without_last(x.shape(), 2), without_last(y.shape(), 2));
  shape.push_back(x.size(-2));
  shape.push_back(y.size(-1));
  if (x.numel() == 0 || y.numel() == 0)
    return bias.defined() ? copy_of(broadcast_to(bias, shape), dtype) : filled(shape, 0, dtype);
  if (x.rank() > 2 && y.rank() > 2 && without_last(x.shape(), 2) == without_last(y.shape(), 2)) {
    if (repeats_one_matrix(y)) return run_product(x, first_matrix(y), dtype);
    if (repeats_one_matrix(x))
      return dense(transpose(run_product(transpose(y), transpose(first_matrix(x)), dtype)), dtype);
  }
  const DType compute = compute_dtype(dtype);
  const bool is_narrow =
      (x.dtype() != compute || y.dtype() != compute) && dtype != DType::boolean && supports(kernels::NarrowMatmul{});
  const Tensor product = uninitialized(shape, is_narrow ? dtype : compute);
  // One large product is faster than a stack of small ones by the same matrix.
  const bool stacks = y.rank() == 2;
  launch(is_narrow ? kernels::Kernel(kernels::NarrowMatmul{}) : kernels::Matmul{},
         {stacks ? stacked_rows(product) : product},
         {as_matrices(stacks ? stacked_rows(x) : x, is_narrow ? narrow_dtype(x, y, compute) : compute),
          as_matrices(y, is_narrow ? narrow_dtype(y, x, compute) : compute),
          bias.defined() ? dense(bias, compute) : Tensor()});
  return dense(product, dtype);
}

Tensor run_linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const DType dtype = promote(promote(x.dtype(), weight.dtype()), bias.defined() ? bias.dtype() : x.dtype());
  const Tensor y = run_product(stacked_rows(x), transpose(weight), dtype, bias);
  Shape shape = x.shape();
  shape.back() = weight.size(0);
  return x.rank() == 2 ? y : view_of(y, Layout(shape));
}

void linear_rule(Backward& b) {
  const Tensor g = stacked_rows(b.grad());
  if (b.wants(0)) b.give(0, fit_to(reshape(matmul(g, b.input(1)), b.spec(0).shape), b.spec(0)));
  if (b.wants(1)) b.give(1, fit_to(matmul(transpose(g), stacked_rows(b.input(0))), b.spec(1)));
  if (b.wants(2)) b.give(2, fit_to(g, b.spec(2)));
}

/// The product of operands of two axes or more.
Tensor matrix_product(const char* name, const Tensor& x, const Tensor& y, DType dtype) {
  Op op(name, {x, y});
  op.keep_factors();
  return op.record(run_product(x, y, dtype), [](const Backward& b) {
    return b.index() == 0 ? summed_product(b.grad(), transpose(b.input(1)), b.spec())
                          : summed_product(transpose(b.input(0)), b.grad(), b.spec());
  });
}

Tensor any_product(const char* name, const Tensor& x, const Tensor& y, bool is_wide) {
  ComposedOp op(name, {x, y});
  if (x.rank() == 0 || y.rank() == 0)
    fail<ShapeError>("shapes ", x.shape(), " and ", y.shape(), " include a scalar; use mul");
  if (const int64_t rows = y.size(y.rank() == 1 ? 0 : -2); x.size(-1) != rows) {
    fail<ShapeError>("shapes ", x.shape(), " and ", y.shape(), " differ in their inner sizes, ", x.size(-1), " and ",
                     rows);
  }
  const DType dtype = promote(x.dtype(), y.dtype());
  Tensor product = matrix_product(name, x.rank() == 1 ? unsqueeze(x, 0) : x, y.rank() == 1 ? unsqueeze(y, 1) : y,
                                  is_wide ? compute_dtype(dtype) : dtype);
  if (x.rank() == 1) product = squeeze(product, -2);
  return op.result(y.rank() == 1 ? squeeze(product, -1) : product);
}

MaybeShape matmul_shape(const PartialCall& call) {
  if (call.rank(1) == 1) return infer::without(call.x(0), -1);
  if (call.rank(0) == 1) return infer::without(call.x(1), -2);
  return infer::broadcast(infer::with(call.x(0), -1, 1), infer::with(call.x(1), -2, 1));
}

}  // namespace

Tensor detail::summed_product(const Tensor& x, const Tensor& y, const Spec& input) {
  const Shape stack = broadcast_shapes(without_last(x.shape(), 2), without_last(y.shape(), 2));
  const Shape own = without_last(input.shape, 2);
  if (numel(own) == numel(stack)) return fit_to(matmul(x, y), input);

  // The sum over the axes that `input` was shared along is part of the product.
  const AxisSet shared = broadcast_axes(own, stack);
  const auto folded = [&](const Tensor& factor) {
    Shape shape = broadcast_shapes(factor.shape(), Shape::filled(stack.size() + 2, 1));
    for (const int64_t axis : shared.list()) shape[axis] = stack[axis];
    const Tensor rows =
        folded_into(shape == factor.shape() ? factor : broadcast_to(factor, shape), shared, stack.size());
    return own.empty() ? stacked_rows(rows) : rows;
  };
  return cast(reshape(matmul(transpose(folded(transpose(x))), folded(y)), input.shape), input.dtype);
}

Tensor matmul(const Tensor& x, const Tensor& y) {
  if (autocast_narrows({x, y})) return matmul(narrowed_for_autocast(x), narrowed_for_autocast(y));
  return any_product("matmul", x, y, false);
}

Tensor wide_matmul(const Tensor& x, const Tensor& y) { return any_product("wide_matmul", x, y, true); }

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (autocast_narrows({x, weight, bias}))
    return linear(narrowed_for_autocast(x), narrowed_for_autocast(weight), narrowed_for_autocast(bias));
  Op op("linear", {x, weight, bias});
  if (weight.rank() != 2) fail<ShapeError>("the weight must have shape [outputs, inputs], not ", weight.shape());
  if (x.rank() == 0 || x.size(-1) != weight.size(1)) {
    fail<ShapeError>("a weight of shape ", weight.shape(), " needs an input whose last axis has size ", weight.size(1),
                     ", not one of shape ", x.shape());
  }
  if (bias.defined() && bias.shape() != Shape{weight.size(0)}) {
    fail<ShapeError>("a weight of shape ", weight.shape(), " needs a bias of shape [", weight.size(0), "], not ",
                     bias.shape());
  }
  op.keep_factors();
  return op.record(run_linear(x, weight, bias), linear_rule);
}

std::vector<OpRow> detail::matmul_rows() {
  return {
      {.name = "matmul",
       .summary = "The matrix product, with NumPy's rules for vectors and leading axes.",
       .inputs = {{"x"}, {"y"}},
       .run = run_binary<matmul>,
       .samples = {{{{3, 4}, {4, 2}}},
                   {{{2, 3, 4}, {4, 2}}},
                   {{{2, 1, 2, 3}, {2, 3, 2}}},
                   {{Shape{3}, {2, 3, 2}}},
                   {{Shape{3}, Shape{3}}}},
       .result = {matmul_shape},
       .batch = batch::matrix_product},
      {.name = "wide_matmul",
       .summary = "The same, as int32 for narrower integers and as float32 for the half types.",
       .inputs = {{"x"}, {"y"}},
       .run = run_binary<wide_matmul>,
       .samples = {{{{3, 4}, {4, 2}}}, {{Shape{3}, {2, 3, 2}}}},
       .result = {matmul_shape, [](const PartialCall& c) { return compute_dtype(infer::promoted(c)); }},
       .batch = batch::matrix_product},
      {.name = "linear",
       .summary = "x times the transposed weight, plus the bias.",
       .inputs = {{"x"}, {"weight"}, {"bias", Domain::real, InputSpec::Count::optional}},
       .run = [](Inputs x, const Attrs&) -> Outputs { return {linear(x[0], x[1], x[2])}; },
       .samples = {{{{3, 4}, {2, 4}, Shape{2}}}, {{{2, 3, 4}, {2, 4}}}, {{Shape{3}, {2, 3}, Shape{2}}}},
       .result = {[](const PartialCall& c) -> MaybeShape { return infer::with(c.x(), -1, c.size(1, 0)); }},
       .batch = batch::linear_layer},
  };
}

}  // namespace subgrad
