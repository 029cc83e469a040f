#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/index/scatter.hpp>
#include <subgrad/ops/reduce/scan.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/rearrange.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;

namespace {

/// Sizes may be `any_size`.
Shape flattened(Shape shape, int64_t first, int64_t last) {
  if (shape.empty()) shape.push_back(1);
  const size_t begin = checked_axis(first, shape);
  const size_t end = checked_axis(last, shape) + 1;
  if (end <= begin) fail<AxisError>("axis ", first, " comes after axis ", last, " of shape ", shape);
  const Shape merged(std::span<const int64_t>(shape).subspan(begin, end - begin));
  return with_axes_replaced(shape, begin, merged.size(), {infer::count_of(merged)});
}

Tensor rolled(const Tensor& x, int64_t shift, int64_t axis) {
  const int64_t size = x.size(axis);
  // The second remainder is for a negative shift, whose first is negative.
  const int64_t wrapped = size > 0 ? (shift % size + size) % size : 0;
  const std::vector<Tensor> parts = split(x, {size - wrapped, wrapped}, axis);
  return concat({parts[1], parts[0]}, axis);
}

MaybeShape repeated_shape(const PartialCall& call) {
  if (call.is_pending("axis")) return infer::any_sizes(call.rank());
  const int64_t count = call.is_given("count") ? call.size_in("count") : any_size;
  const std::optional<int64_t> axis = call.attrs.optional_integer("axis");
  if (!axis) return Shape{infer::times(infer::count_of(call.x()), count)};
  return infer::with(call.x(), *axis, infer::times(call.size(0, *axis), count));
}

Outputs run_repeat_interleave(Inputs x, const Attrs& a) {
  if (x[1].defined() == a.has("count"))
    fail<ValueError>("repeat_interleave takes either the input \"counts\" or the attribute \"count\"");
  const std::optional<int64_t> axis = a.optional_integer("axis");
  return {x[1].defined() ? repeat_interleave(x[0], x[1], axis) : repeat_interleave(x[0], a.integer("count"), axis)};
}

MaybeShape grid_shape(const PartialCall& call) {
  if (call.is_pending("xy")) return infer::any_sizes(std::ssize(call.inputs));
  Shape shape;
  for (size_t i = 0; i < call.inputs.size(); ++i) shape.push_back(infer::count_of(call.x(i)));
  if (call.attrs.flag("xy") && shape.size() > 1) std::swap(shape[0], shape[1]);
  return shape;
}

}  // namespace

Tensor flatten(const Tensor& x, int64_t first, int64_t last) {
  ComposedOp op("flatten", {x}, {{"first", first}, {"last", last}});
  return op.result(reshape(x, flattened(x.shape(), first, last)));
}

Tensor roll(const Tensor& x, int64_t shift, std::optional<int64_t> axis) {
  ComposedOp op("roll", {x}, {{"shift", shift}, {"axis", axis}});
  return op.result(axis ? rolled(x, shift, *axis) : reshape(rolled(flatten(x), shift, 0), x.shape()));
}

Tensor roll(const Tensor& x, const Ints& shifts, const Ints& axes) {
  if (shifts.size() != axes.size() || axes.empty())
    fail<ValueError>("roll: there must be one shift for each of one or more axes, not ", shifts, " for ", axes);
  Tensor y = x;
  for (size_t i = 0; i < axes.size(); ++i) y = roll(y, shifts[i], axes[i]);
  return y;
}

Tensor repeat_interleave(const Tensor& x, int64_t count, std::optional<int64_t> axis) {
  ComposedOp op("repeat_interleave", {x}, {{"count", count}, {"axis", axis}});
  if (count < 0) fail<ValueError>("the count must not be negative, but is ", count);
  const Tensor slices = axis ? x : flatten(x);
  const size_t along = checked_axis(axis.value_or(0), slices.shape());
  const Tensor column = unsqueeze(slices, static_cast<int64_t>(along) + 1);
  const Tensor copies = clone(broadcast_to(column, with_size(column.shape(), along + 1, count)));
  return op.result(flatten(copies, static_cast<int64_t>(along), static_cast<int64_t>(along) + 1));
}

Tensor repeat_interleave(const Tensor& x, const Tensor& counts, std::optional<int64_t> axis) {
  ComposedOp op("repeat_interleave", {x, counts}, {{"axis", axis}});
  const int64_t size = axis ? x.size(*axis) : x.numel();
  if (counts.rank() > 1 || (counts.numel() != size && counts.numel() != 1))
    fail<ShapeError>("there must be one count, or one for each of ", size, " slices, not shape ", counts.shape());
  const Tensor each = broadcast_to(as_int64(on_current_device(counts), "counts"), {size});
  const auto refuse = [](Scalar count, Details /*known*/) {
    fail<ValueError>("a slice cannot be repeated ", count, " times");
  };
  check_range(each, {0, INT64_MAX / (size + 1) - 1, refuse});
  // The slice for each place is the number of slices that end at or before it.
  const Tensor ends = scatter_reduce(zeros({sum(each).item<int64_t>() + 1}, DType::int64), cumsum(each, 0), 1, 0,
                                     ScatterReduction::sum);
  return op.result(take(x, cumsum(slice(ends, 0, 0, -1), 0), axis));
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors, const MeshgridOptions& options) {
  ComposedOp op("meshgrid", vectors, {{"xy", options.xy}});
  if (vectors.empty()) fail<ValueError>("there must be at least one vector");
  const auto axis_of = [&](size_t i) { return options.xy && vectors.size() > 1 && i < 2 ? 1 - i : i; };
  Shape shape = Shape::filled(vectors.size(), 0);
  for (size_t i = 0; i < vectors.size(); ++i) {
    if (vectors[i].rank() > 1) fail<ShapeError>("input ", i, " must be a vector, not of shape ", vectors[i].shape());
    shape[axis_of(i)] = vectors[i].numel();
  }
  Outputs grids;
  for (size_t i = 0; i < vectors.size(); ++i)
    grids.push_back(broadcast_to(along_axis(vectors[i], shape.size(), axis_of(i)), shape));
  return op.results(std::move(grids));
}

std::vector<OpRow> detail::rearrange_rows() {
  return {
      {.name = "flatten",
       .summary = "Merges the axes from the first to the last, both included.",
       .inputs = {{"x"}},
       .attrs = {attr("first", 0), attr("last", -1)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {flatten(x[0], a.integer("first"), a.integer("last"))};
       },
       .samples = {{{{2, 3, 4}}}, {{{2, 3, 4, 2}}, {{"first", 1}, {"last", -2}}}, {{Shape{}}}},
       .result = {[](const PartialCall& c) {
         return c.pending.empty() ? flattened(c.x(), c.attrs.integer("first"), c.attrs.integer("last")) : MaybeShape();
       }},
       .batch = batch::reshaping},
      {.name = "roll",
       .summary = "Moves the elements on along an axis, or in row-major order without one; the ends wrap around.",
       .inputs = {{"x"}},
       .attrs = {required_attr("shift", Kind::integer), optional_attr("axis", Kind::integer)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {roll(x[0], a.integer("shift"), a.optional_integer("axis"))};
       },
       .samples = {{{{3, 5}}, {{"shift", 2}, {"axis", -1}}}, {{{2, 3}}, {{"shift", -7}}}}},
      {.name = "repeat_interleave",
       .summary = "Each slice along an axis, or each element without one, several times in a row.",
       .inputs = {{"x"},
                  {"counts", Domain::index, InputSpec::Count::optional,
                   [](const PartialCall&, const Shape& shape) { return draw_indices(shape, 4); }}},
       .attrs = {optional_attr("count", Kind::integer), optional_attr("axis", Kind::integer)},
       .sized_by_data = true,
       .run = run_repeat_interleave,
       .samples = {{{{2, 3, 2}}, {{"count", 2}, {"axis", 1}}},
                   {{{2, 3}}, {{"count", 3}}},
                   {{{2, 3}, Shape{6}}},
                   {{{5, 2}, Shape{5}}, {{"axis", 0}}}},
       .result = {repeated_shape}},
      {.name = "meshgrid",
       .summary = "Each vector, repeated over the grid that they all span.",
       .inputs = {{"vectors", Domain::real, InputSpec::Count::one_or_more}},
       .attrs = {attr("xy", false)},
       .outputs = 0,
       .run =
           [](Inputs x, const Attrs& a) {
             return meshgrid({x.begin(), x.end()}, {a.flag("xy")});
           },
       .samples = {{{Shape{3}, Shape{4}}}, {{Shape{2}, Shape{3}, Shape{4}}, {{"xy", true}}}},
       .result = {grid_shape,
                  [](const PartialCall& c) { return c.inputs[std::min(c.output, c.inputs.size() - 1)]->dtype; }}},
  };
}

}  // namespace subgrad
