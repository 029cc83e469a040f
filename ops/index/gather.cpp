#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;

namespace {

Tensor checked_indices(const Tensor& indices, const Shape& shape, size_t axis) {
  Tensor wide = as_int64(indices);
  Ints details = shape;
  details.push_back(static_cast<int64_t>(axis));
  const auto refuse = [](Scalar index, Details known) {
    fail<ValueError>("index ", index, " is out of range for axis ", known.back(), " of shape ",
                     Shape(known.first(known.size() - 1)));
  };
  check_range(wide, {-shape[axis], shape[axis] - 1, refuse, details});
  return wide;
}

Shape with_size(Shape shape, size_t axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

void check_same_rank(const Tensor& x, const Tensor& other, const char* what) {
  if (x.rank() != other.rank())
    fail<ShapeError>("the ", what, ", of shape ", other.shape(), ", must have the rank of shape ", x.shape());
}

/// The shape that `x` and `indices` broadcast to in every axis but `axis`, where it has the size of `indices`.
Shape gathered_shape(const Shape& x, const Shape& indices, size_t axis) {
  return broadcast_shapes(with_size(x, axis, indices[axis]), indices);
}

/// The adjoint of a lookup: each gradient is added back where its element came from.
void scatter_back(Backward& b, Tensor g, Tensor indices, size_t axis) {
  // Lookups along the axes that the input was repeated over all land in one line of it, so they join the indexed axis.
  const AxisSet repeated = broadcast_axes(with_size(b.spec().shape, axis, g.shape()[axis]), g.shape());
  if (!repeated.empty()) {
    indices = folded_into(broadcast_to(indices, g.shape()), repeated, axis);
    g = folded_into(g, repeated, axis);
  }
  b.give_region([&](const Layout& input) { return Region{input, 0, as_int64(indices), axis}; }, std::move(g));
}

Tensor run_gather(const Tensor& x, const Tensor& indices, size_t axis) {
  const Tensor checked = checked_indices(indices, x.shape(), axis);
  Tensor y = uninitialized(gathered_shape(x.shape(), indices.shape(), axis), x.dtype());
  launch(kernels::Gather{axis}, {y}, {x, checked});
  return y;
}

/// `indices` laid out along `axis` of a tensor of `rank` axes.
Tensor along_axis(const Tensor& indices, size_t rank, size_t axis) {
  return reshape(on_current_device(indices), with_size(Shape::filled(rank, 1), axis, indices.numel()));
}

/// `scatter_add` for a source in the shape of the index.
Tensor scatter_whole_source(const Tensor& x, const Tensor& index, const Tensor& source, size_t axis) {
  Op op("scatter_add", {x, index, source}, {{"axis", axis}});
  const DType dtype = promote(x.dtype(), source.dtype());
  const Tensor checked = checked_indices(index, x.shape(), axis);
  const Tensor totals = copy_of(x, compute_dtype(dtype));
  const Layout corner(with_size(index.shape(), axis, x.shape()[axis]), totals.strides());
  launch(kernels::Scatter{axis}, {view_of(totals, corner)}, {cast(source, totals.dtype()), checked});
  if (op.wants(2)) op.keep_input(1);
  return op.record(dense(totals, dtype), [=](const Backward& b) {
    Tensor g = b.grad();
    if (b.index() == 0) return fit_to(g, b.spec());
    for (size_t i = 0; i < g.shape().size(); ++i) {
      if (i != axis && b.spec().shape[i] < g.shape()[i]) g = slice(g, static_cast<int64_t>(i), 0, b.spec().shape[i]);
    }
    return fit_to(take_along_axis(g, b.input(1), static_cast<int64_t>(axis)), b.spec());
  });
}

MaybeShape take_shape(const PartialCall& call) {
  if (!call.is_given("axis")) return call.x(1);
  if (call.is_pending("axis")) return infer::any_sizes(call.rank(0) + call.rank(1) - 1);
  const std::span<const int64_t> whole = call.x();
  const size_t along = checked_axis(call.attrs.integer("axis"), call.x());
  return infer::joined(infer::joined(Shape(whole.first(along)), call.x(1)), Shape(whole.subspan(along + 1)));
}

MaybeShape take_along_axis_shape(const PartialCall& call) {
  if (call.is_pending("axis")) return infer::any_sizes(call.rank());
  return infer::broadcast(infer::with(call.x(), call.attrs.integer("axis"), 1), call.x(1));
}

/// Indices into the first input: along the attribute `axis`, or flat without it.
Tensor draw_positions(const PartialCall& call, const Shape& shape) {
  const std::optional<int64_t> axis = call.attrs.optional_integer("axis");
  return draw_indices(shape, axis || !call.inputs[0] ? size_if_any(call, axis.value_or(0)) : numel(call.x()));
}

}  // namespace

Tensor take(const Tensor& x, const Tensor& indices, std::optional<int64_t> axis) {
  if (!axis) {
    ComposedOp op("take", {x, indices});
    return op.result(take(reshape(on_current_device(x), {x.numel()}), indices, 0));
  }
  Op op("take", {x, indices}, {{"axis", axis}});
  const size_t along = checked_axis(*axis, x.shape());
  Shape shape(std::span<const int64_t>(x.shape()).first(along));
  shape.append(indices.shape());
  shape.append(std::span<const int64_t>(x.shape()).subspan(along + 1));
  op.keep_input(1);
  return op.record(reshape(run_gather(x, along_axis(indices, x.shape().size(), along), along), shape),
                   [=](Backward& b) {
                     const Shape& whole = b.spec().shape;
                     const Tensor g = reshape(b.grad(), with_size(whole, along, b.input(1).numel()));
                     scatter_back(b, g, along_axis(b.input(1), whole.size(), along), along);
                   });
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis) {
  Op op("take_along_axis", {x, indices}, {{"axis", axis}});
  const size_t along = checked_axis(axis, x.shape());
  check_same_rank(x, indices, "indices");
  op.keep_input(1);
  return op.record(run_gather(x, indices, along), [=](Backward& b) { scatter_back(b, b.grad(), b.input(1), along); });
}

Tensor scatter_add(const Tensor& x, const Tensor& index, const Tensor& source, int64_t axis) {
  ComposedOp op("scatter_add", {x, index, source}, {{"axis", axis}});
  const size_t along = checked_axis(axis, x.shape());
  check_same_rank(x, index, "index");
  check_same_rank(x, source, "source");
  // As in PyTorch, the index may cover only a corner of the source and of `x`.
  Tensor used = source;
  for (size_t i = 0; i < x.shape().size(); ++i) {
    const int64_t size = index.shape()[i];
    if (size > source.shape()[i] || (i != along && size > x.shape()[i])) {
      fail<ShapeError>(
          "along axis ", i, " the index, of shape ", index.shape(), ", is longer than ",
          size > source.shape()[i] ? text("the source, ", source.shape()) : text("the target, ", x.shape()));
    }
    if (size < source.shape()[i]) used = slice(used, static_cast<int64_t>(i), 0, size);
  }
  return op.result(scatter_whole_source(x, index, used, along));
}

std::vector<OpRow> detail::gather_rows() {
  return {
      {.name = "take",
       .summary = "The slices at the indices along an axis, or the elements at flat indices without one.",
       .inputs = {{"x"}, index_input("indices", draw_positions)},
       .attrs = {optional_attr("axis", Kind::integer)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {take(x[0], x[1], a.optional_integer("axis"))}; },
       .samples = {{{{2, 3, 2}, {2, 2}}, {{"axis", 1}}}, {{{3, 4}, Shape{}}, {{"axis", 0}}}, {{{2, 3}, Shape{4}}}},
       .result = {take_shape}},
      {.name = "take_along_axis",
       .summary = "For each element of the indices, the element of x at that index along an axis.",
       .inputs = {{"x"}, index_input("indices", draw_positions)},
       .attrs = {required_attr("axis", Kind::integer)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {take_along_axis(x[0], x[1], a.integer("axis"))}; },
       .samples = {{{{3, 4}, {3, 2}}, {{"axis", 1}}}, {{{2, 3, 1}, {1, 4, 2}}, {{"axis", 1}}}},
       .result = {take_along_axis_shape}},
      {.name = "scatter_add",
       .summary = "x with each element of the source added at its index along an axis.",
       .inputs = {{"x"}, index_input("index", draw_positions), {"source"}},
       .attrs = {required_attr("axis", Kind::integer)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {scatter_add(x[0], x[1], x[2], a.integer("axis"))}; },
       .samples = {{{{3, 2}, {3, 4}, {3, 4}}, {{"axis", 1}}}, {{{3, 4}, {2, 3}, {3, 5}}, {{"axis", 0}}}},
       .result = {infer::first_shape}},
  };
}

}  // namespace subgrad
