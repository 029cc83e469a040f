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

MaybeShape take_at_shape(const PartialCall& call) {
  Shape places;
  for (size_t i = 1; i < call.inputs.size(); ++i) places = infer::broadcast(places, call.x(i));
  const size_t count = call.inputs.size() - 1;
  if (call.is_pending("axis")) return infer::any_sizes(call.rank() - static_cast<int64_t>(count) + std::ssize(places));
  return with_axes_replaced(call.x(), checked_axis(call.attrs.integer("axis"), call.x()), count, places);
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

Tensor take_at(const Tensor& x, const std::vector<Tensor>& indices, int64_t axis) {
  std::vector<Tensor> inputs{x};
  inputs.insert(inputs.end(), indices.begin(), indices.end());
  ComposedOp op("take_at", inputs, {{"axis", axis}});
  const Tuples tuples(x.shape(), indices, axis);
  return op.result(take(reshape(x, tuples.merged), tuples.places, static_cast<int64_t>(tuples.axis)));
}

std::vector<OpRow> detail::gather_rows() {
  return {
      {.name = "take",
       .summary = "The slices at the indices along an axis, or the elements at flat indices without one.",
       .inputs = {{"x"}, index_input("indices", draw_positions)},
       .attrs = {optional_attr("axis", Kind::integer)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {take(x[0], x[1], a.optional_integer("axis"))}; },
       .samples = {{{{2, 3, 2}, {2, 2}}, {{"axis", 1}}}, {{{3, 4}, Shape{}}, {{"axis", 0}}}, {{{2, 3}, Shape{4}}}},
       .result = {take_shape},
       .batch = batch::taking},
      {.name = "take_along_axis",
       .summary = "For each element of the indices, the element of x at that index along an axis.",
       .inputs = {{"x"}, index_input("indices", draw_positions)},
       .attrs = {required_attr("axis", Kind::integer)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {take_along_axis(x[0], x[1], a.integer("axis"))}; },
       .samples = {{{{3, 4}, {3, 2}}, {{"axis", 1}}}, {{{2, 3, 1}, {1, 4, 2}}, {{"axis", 1}}}},
       .result = {take_along_axis_shape},
       .batch = batch::along_shared_axes},
      {.name = "take_at",
       .summary = "The slices at tuples of indices, which broadcast, along the axes from a given one on.",
       .inputs = {{"x"}, {"indices", Domain::index, InputSpec::Count::one_or_more, draw_tuple_positions}},
       .attrs = {attr("axis", 0)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {take_at(x[0], {x.begin() + 1, x.end()}, a.integer("axis"))};
       },
       .samples = {{{{3, 4}, Shape{5}, Shape{5}}}, {{{2, 3, 3, 2}, {4, 1}, Shape{5}}, {{"axis", 1}}}},
       .result = {take_at_shape}},
      {.name = "scatter_add",
       .summary = "x with each element of the source added at its index along an axis.",
       .inputs = {{"x"}, index_input("index", draw_positions), {"source"}},
       .attrs = {required_attr("axis", Kind::integer)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {scatter_add(x[0], x[1], x[2], a.integer("axis"))}; },
       .samples = {{{{3, 2}, {3, 4}, {3, 4}}, {{"axis", 1}}}, {{{3, 4}, {2, 3}, {3, 5}}, {{"axis", 0}}}},
       .result = {infer::first_shape},
       .batch = batch::along_shared_axes},
  };
}

}  // namespace subgrad
