#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

/// `shape` with its -1 worked out, checked against the size of `x`.
Shape resolved_shape(const Tensor& x, const Shape& shape) {
  Shape resolved = shape;
  if (auto* const unknown = std::ranges::find(resolved, -1); unknown != resolved.end()) {
    if (std::ranges::count(shape, -1) > 1) fail<ShapeError>("shape ", shape, " has more than one -1");
    *unknown = 1;
    if (numel(resolved) == 0) fail<ShapeError>("the -1 in shape ", shape, " could be any size, beside a size of 0");
    *unknown = x.numel() / numel(resolved);
  }
  if (numel(resolved) != x.numel())
    fail<ShapeError>("the ", x.numel(), " elements of shape ", x.shape(), " do not fit shape ", shape);
  return resolved;
}

/// The result of an op that only gives the elements of its input another shape.
Tensor record_reshape(Op& op, const Tensor& x, const Shape& shape) {
  const auto locate = [shape](const Layout& input, size_t /*output*/) {
    std::optional<Layout> view = input.reshaped(shape);
    return view ? std::optional(Region{std::move(*view)}) : std::nullopt;
  };
  const std::optional<Layout> layout = layout_of(x).reshaped(shape);
  return op.record(layout ? view_of(x, *layout) : view_of(copy_of(x, x.dtype()), Layout(shape)),
                   ViewRule(locate, [](const Backward& b) { return reshape(b.grad(), b.spec().shape); }));
}

/// The result of an op that is the view `region_of(layout)` of any input.
template <class Locate, class Rule>
Tensor record_view(Op& op, const Tensor& x, const Locate& region_of, Rule rule) {
  const Region view = region_of(layout_of(x));
  return op.record(
      view_of(x, view.layout, view.offset),
      ViewRule([region_of](const Layout& input, size_t /*output*/) { return region_of(input); }, std::move(rule)));
}

/// A slice with Python's rules applied.
struct Range {
  size_t axis;
  int64_t start;
  int64_t count;
  int64_t step;
};

Range resolved_range(const Shape& shape, int64_t axis, std::optional<int64_t> start, std::optional<int64_t> stop,
                     int64_t step) {
  const size_t along = checked_axis(axis, shape);
  if (step == 0) fail<ValueError>("the step cannot be 0");
  const int64_t size = shape[along];
  step = std::clamp(step, -size - 1, size + 1);  // which selects the same, and cannot overflow
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = low + size;
  const auto bound = [&](int64_t given) { return std::clamp(given < 0 ? given + size : given, low, high); };
  const int64_t first = start ? bound(*start) : step > 0 ? low : high;
  const int64_t last = stop ? bound(*stop) : step > 0 ? high : low;
  const int64_t count = std::max<int64_t>((last - first + step + (step > 0 ? -1 : 1)) / step, 0);
  return {along, first, count, count > 1 ? step : 1};
}

Region sliced(const Layout& input, const Range& range) {
  Shape shape = input.shape();
  Strides strides = input.strides();
  shape[range.axis] = range.count;
  strides[range.axis] *= range.step;
  return {{std::move(shape), std::move(strides)}, range.start * input.strides()[range.axis]};
}

// The shapes of the results, as far as they can be told before a call.

MaybeShape reshape_shape(const PartialCall& call) {
  MaybeShape shape = call.sizes_in("shape");
  if (call.is_pending("shape") || !call.inputs[0]->shape || std::ranges::count(*shape, -1) != 1) return shape;
  int64_t& unknown = *std::ranges::find(*shape, -1) = 1;
  const int64_t count = infer::count_of(call.x());
  unknown = count >= 0 && infer::count_of(*shape) > 0 ? count / infer::count_of(*shape) : any_size;
  return shape;
}

MaybeShape permute_shape(const PartialCall& call) {
  if (!call.pending.empty()) return infer::any_sizes(call.rank());
  Shape shape;
  for (const int64_t axis : call.attrs.integers("axes")) shape.push_back(call.size(0, axis));
  return shape;
}

MaybeShape transpose_shape(const PartialCall& call) {
  if (!call.pending.empty()) return infer::any_sizes(call.rank());
  const int64_t first = call.attrs.integer("axis0");
  const int64_t second = call.attrs.integer("axis1");
  return infer::with(infer::with(call.x(), first, call.size(0, second)), second, call.size(0, first));
}

MaybeShape squeeze_shape(const PartialCall& call) {
  if (call.is_pending("axes"))
    return call.length_of("axes") >= 0 ? infer::any_sizes(call.rank() - call.length_of("axes")) : MaybeShape();
  if (call.is_given("axes")) return reduced_shape(call.x(), checked_axes(call.attrs.axes(), call.x()), false);
  Shape shape;
  for (const int64_t size : call.x()) {
    if (size == any_size) return {};
    if (size != 1) shape.push_back(size);
  }
  return shape;
}

MaybeShape slice_shape(const PartialCall& call) {
  if (call.is_pending("axis")) return infer::any_sizes(call.rank());
  const Attrs& a = call.attrs;
  const int64_t axis = a.integer("axis");
  if (call.size(0, axis) == any_size || !call.pending.empty()) return infer::with(call.x(), axis, any_size);
  return infer::with(
      call.x(), axis,
      resolved_range(call.x(), axis, a.optional_integer("start"), a.optional_integer("stop"), a.integer("step")).count);
}

OpRow shape_query_row() {
  OpRow row = unary_row("shape", "The sizes as an int64 tensor.", run_unary<shape>);
  row.result = {[](const PartialCall& c) -> MaybeShape { return Shape{c.inputs[0]->shape ? c.rank() : any_size}; },
                infer::int64};
  row.batch = batch::constant;
  return row;
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  Op op("reshape", {x}, {{"shape", shape}});
  return record_reshape(op, x, resolved_shape(x, shape));
}

Tensor squeeze(const Tensor& x, const Axes& axes) {
  Op op("squeeze", {x}, {{"axes", axes}});
  const AxisSet named = checked_axes(axes, x.shape());
  Shape shape;
  for (size_t axis = 0; axis < x.shape().size(); ++axis) {
    const int64_t size = x.shape()[axis];
    if (named.has(axis) && size != 1 && !axes.all())
      fail<ShapeError>("axis ", axis, " of shape ", x.shape(), " has size ", size, ", not 1");
    if (!named.has(axis) || size != 1) shape.push_back(size);
  }
  return record_reshape(op, x, shape);
}

Tensor unsqueeze(const Tensor& x, int64_t axis) {
  Op op("unsqueeze", {x}, {{"axis", axis}});
  Shape shape = x.shape();
  shape.insert_at(checked_axis(axis, x.shape(), 1), 1);
  return record_reshape(op, x, shape);
}

Tensor permute(const Tensor& x, const Ints& axes) {
  Op op("permute", {x}, {{"axes", axes}});
  checked_axes(axes, x.shape());
  if (axes.size() != x.shape().size()) fail<AxisError>("axes ", axes, " must name each axis of shape ", x.shape());
  Ints order = axes;
  Ints inverse = axes;
  for (size_t i = 0; i < axes.size(); ++i) {
    order[i] = static_cast<int64_t>(checked_axis(axes[i], x.shape()));
    inverse[order[i]] = static_cast<int64_t>(i);
  }
  const auto permuted = [order](const Layout& input) {
    Shape shape;
    Strides strides;
    for (const int64_t axis : order) {
      shape.push_back(input.shape()[axis]);
      strides.push_back(input.strides()[axis]);
    }
    return Region{{std::move(shape), std::move(strides)}};
  };
  return record_view(op, x, permuted, [inverse](const Backward& b) { return permute(b.grad(), inverse); });
}

Tensor transpose(const Tensor& x, int64_t axis0, int64_t axis1) {
  Op op("transpose", {x}, {{"axis0", axis0}, {"axis1", axis1}});
  const size_t first = checked_axis(axis0, x.shape());
  const size_t second = checked_axis(axis1, x.shape());
  const auto swapped = [=](const Layout& input) {
    Shape shape = input.shape();
    Strides strides = input.strides();
    std::swap(shape[first], shape[second]);
    std::swap(strides[first], strides[second]);
    return Region{{std::move(shape), std::move(strides)}};
  };
  return record_view(op, x, swapped, [=](const Backward& b) { return transpose(b.grad(), axis0, axis1); });
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  Op op("broadcast_to", {x}, {{"shape", shape}});
  return op.record(view_of(x, layout_of(x).broadcast(shape)),
                   [](const Backward& b) { return fit_to(b.grad(), b.spec()); });
}

Tensor slice(const Tensor& x, int64_t axis, std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step) {
  Op op("slice", {x}, {{"axis", axis}, {"start", start}, {"stop", stop}, {"step", step}});
  const Range range = resolved_range(x.shape(), axis, start, stop, step);
  const auto region = [range](const Layout& input) { return sliced(input, range); };
  return record_view(op, x, region, [region](Backward& b) { b.give_region(region, b.grad()); });
}

Tensor flip(const Tensor& x, const Axes& axes) {
  Op op("flip", {x}, {{"axes", axes}});
  const auto flipped = [reversed = checked_axes(axes, x.shape())](const Layout& input) {
    Strides strides = input.strides();
    int64_t offset = 0;
    for (const int64_t axis : reversed.list()) {
      offset += (input.shape()[axis] - 1) * strides[axis];
      strides[axis] = -strides[axis];
    }
    return Region{{input.shape(), std::move(strides)}, offset};
  };
  return record_view(op, x, flipped, [axes](const Backward& b) { return flip(b.grad(), axes); });
}

Tensor detach(const Tensor& x) {
  Op op("detach", {x});
  return op.untracked(alias_of(x));
}

Tensor shape(const Tensor& x) {
  Op op("shape", {x});
  return op.untracked(tensor(std::span<const int64_t>(x.shape()), {x.rank()}));
}

std::vector<OpRow> detail::view_rows() {
  return {
      {.name = "reshape",
       .summary = "The same elements in row-major order under another shape; one size may be -1.",
       .inputs = {{"x"}},
       .attrs = {required_attr("shape", Kind::integers)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {reshape(x[0], a.integers("shape"))}; },
       .samples = {{{{2, 3, 4}}, {{"shape", Ints{-1, 6}}}}},
       .result = {reshape_shape},
       .batch = batch::reshaping},
      {.name = "permute",
       .summary = "Reorders the axes.",
       .inputs = {{"x"}},
       .attrs = {required_attr("axes", Kind::integers)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {permute(x[0], a.integers("axes"))}; },
       .samples = {{{{2, 3, 4}}, {{"axes", Ints{-1, 0, 1}}}}},
       .result = {permute_shape},
       .batch = batch::permuting},
      {.name = "transpose",
       .summary = "Swaps two axes.",
       .inputs = {{"x"}},
       .attrs = {attr("axis0", -2), attr("axis1", -1)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {transpose(x[0], a.integer("axis0"), a.integer("axis1"))};
       },
       .samples = {{{{2, 3}}}, {{{2, 3, 4}}, {{"axis0", 0}, {"axis1", 2}}}},
       .result = {transpose_shape},
       .batch = batch::along_axes},
      {.name = "squeeze",
       .summary = "Removes axes of size 1; all of them if none is named.",
       .inputs = {{"x"}},
       .attrs = {optional_attr("axes", Kind::integers)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {squeeze(x[0], a.axes())}; },
       .samples = {{{{2, 1, 3, 1}}}, {{{2, 1, 3, 1}}, {{"axes", -1}}}},
       .result = {squeeze_shape},
       .batch = batch::reshaping},
      {.name = "unsqueeze",
       .summary = "Inserts an axis of size 1.",
       .inputs = {{"x"}},
       .attrs = {required_attr("axis", Kind::integer)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {unsqueeze(x[0], a.integer("axis"))}; },
       .samples = {{{{2, 3}}, {{"axis", -2}}}},
       .result = {infer::stacked_shape},
       .batch = batch::reshaping},
      {.name = "broadcast_to",
       .summary = "Repeats axes of size 1, and adds leading axes, without a copy.",
       .inputs = {{"x"}},
       .attrs = {required_attr("shape", Kind::integers)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {broadcast_to(x[0], a.integers("shape"))}; },
       .samples = {{{{3, 1}}, {{"shape", Ints{2, 3, 4}}}}},
       .result = {infer::stated_shape},
       .batch = batch::broadcasting},
      {.name = "slice",
       .summary = "Python's start:stop:step along an axis.",
       .inputs = {{"x"}},
       .attrs = {required_attr("axis", Kind::integer), optional_attr("start", Kind::integer),
                 optional_attr("stop", Kind::integer), attr("step", 1)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {slice(x[0], a.integer("axis"), a.optional_integer("start"), a.optional_integer("stop"),
                       a.integer("step"))};
       },
       .samples = {{{{3, 7}}, {{"axis", 1}, {"start", 1}, {"stop", -1}}}, {{{5, 2}}, {{"axis", 0}, {"step", -2}}}},
       .result = {slice_shape},
       .batch = batch::along_axes},
      {.name = "flip",
       .summary = "Reverses axes; all of them if none is named.",
       .inputs = {{"x"}},
       .attrs = {optional_attr("axes", Kind::integers)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {flip(x[0], a.axes())}; },
       .samples = {{{{2, 3, 4}}, {{"axes", Ints{0, -1}}}}},
       .batch = batch::along_axes},
      unary_row("detach", "The same values, with no gradient flowing back.", run_unary<detach>),
      shape_query_row(),
  };
}

}  // namespace subgrad
