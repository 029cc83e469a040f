#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/index/fold_at.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/index/scatter.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;

namespace {

/// The values for `x` as a tensor. This comes before the op has opened, so its error takes the name from `op`.
Tensor as_tensor(const Operand& values, const Tensor& x, const char* op) {
  if (values.tensor() != nullptr) return *values.tensor();
  const ErrorName name(op);
  const DType dtype = result_dtype(x, values);
  if (!values.number().fits(dtype)) fail<ValueError>(values.number(), " does not fit ", dtype);
  return host_scalar(values.number(), dtype);
}

/// The part of the source that the index covers. As in PyTorch, that may be only a corner of it, and of `x`.
Tensor covered_part(const Tensor& source, const Tensor& index, const Tensor& x, size_t axis) {
  check_same_rank(x, index, "index");
  Tensor used = source.rank() == 0 ? broadcast_to(on_current_device(source), index.shape()) : source;
  check_same_rank(x, used, "source");
  for (size_t i = 0; i < x.shape().size(); ++i) {
    const int64_t size = index.shape()[i];
    if (size > used.shape()[i] || (i != axis && size > x.shape()[i])) {
      fail<ShapeError>("along axis ", i, " the index, of shape ", index.shape(), ", is longer than ",
                       size > used.shape()[i] ? text("the source, ", source.shape()) : text("the target, ", x.shape()));
    }
    if (size < used.shape()[i]) used = slice(used, static_cast<int64_t>(i), 0, size);
  }
  return used;
}

/// `x` with the corner that the index covers replaced by `update` of it.
Tensor in_corner(Tensor x, const Shape& index, size_t axis, FunctionRef<Tensor(Tensor)> update) {
  for (size_t i = 0; i < index.size(); ++i) {
    if (i == axis || index[i] == x.shape()[i]) continue;
    const Tensor corner = in_corner(slice(x, static_cast<int64_t>(i), 0, index[i]), index, axis, update);
    return slice_scatter(std::move(x), corner, static_cast<int64_t>(i), 0, index[i]);
  }
  return update(std::move(x));
}

/// Reshapes `x`, and lets go of the old handle, so that a sole owner stays one.
Tensor reshaped(Tensor& x, const Shape& shape) { return reshape(Tensor(std::move(x)), shape); }

Tensor put_at_tuples(Tensor x, Inputs indices, const Tensor& values, const IndexPutOptions& options) {
  // A list of the inputs holds `x` too, so it is emptied once the op has opened.
  std::vector<Tensor> inputs{x, values};
  inputs.insert(inputs.end(), indices.begin(), indices.end());
  ComposedOp op("index_put", inputs, {{"accumulate", options.accumulate}, {"axis", options.axis}});
  inputs.clear();
  const Shape whole = x.shape();
  const Tuples tuples(whole, indices, options.axis);
  const Shape moved = with_size(tuples.merged, tuples.axis, tuples.places.numel());
  const Tensor source = reshape(broadcast_to(on_current_device(values), tuples.selected), moved);
  const Tensor index = broadcast_to(along_axis(tuples.places, moved.size(), tuples.axis), moved);
  Tensor slices = reshaped(x, tuples.merged);
  return op.result(reshape(options.accumulate
                               ? fold_at(std::move(slices), index, source, {tuples.axis, ScatterReduction::sum})
                               : put_at(std::move(slices), index, source, tuples.axis),
                           whole));
}

OpRow scatter_row(const char* name, const char* summary, Run run) {
  return {.name = name,
          .summary = summary,
          .inputs = {{"x"}, index_input("index", draw_positions), {"source"}},
          .attrs = {required_attr("axis", Kind::integer)},
          .run = run,
          .samples = {{{{3, 2}, {3, 4}, {3, 4}}, {{"axis", 1}}}, {{{3, 4}, {2, 3}, {3, 5}}, {{"axis", 0}}}},
          .result = {infer::first_shape},
          .batch = batch::along_shared_axes};
}

OpRow scatter_reduce_row() {
  using enum ScatterReduction;
  OpRow row = scatter_row(
      "scatter_reduce", "x with the elements of the source reduced into it at their indices along an axis.",
      [](Inputs x, const Attrs& a) -> Outputs {
        return {scatter_reduce(x[0], x[1], x[2], a.integer("axis"), choice_of<ScatterReduction>(a, "reduction"),
                               {a.flag("include_self"), ties_of(a)})};
      });
  row.attrs.insert(row.attrs.end(), {choice_attr("reduction", sum, max), attr("include_self", true), ties_attr()});
  const auto add_sample = [&](size_t shapes, ScatterReduction reduction, bool include_self, Ties ties) {
    Sample sample = row.samples[shapes];
    sample.attrs.set("reduction", name_of(reduction));
    sample.attrs.set("include_self", include_self);
    sample.attrs.set("ties", name_of(ties));
    row.samples.push_back(std::move(sample));
  };
  for (const ScatterReduction reduction : {prod, mean, max}) add_sample(0, reduction, true, Ties::split);
  for (const ScatterReduction reduction : {sum, prod, mean, min}) add_sample(1, reduction, false, Ties::split);
  add_sample(0, min, true, Ties::first);
  add_sample(0, max, false, Ties::last);
  row.result.dtype = [](const PartialCall& c) {
    return c.attrs.word("reduction") == "mean" ? infer::floating(c) : infer::promoted(c);
  };
  return row;
}

}  // namespace

Tensor scatter(Tensor x, const Tensor& index, const Operand& source, int64_t axis) {
  const Tensor values = as_tensor(source, x, "scatter");
  ComposedOp op("scatter", {x, index, values}, {{"axis", axis}});
  const size_t along = checked_axis(axis, x.shape());
  const Tensor used = covered_part(values, index, x, along);
  return op.result(in_corner(std::move(x), index.shape(), along,
                             [&](Tensor corner) { return put_at(std::move(corner), index, used, along); }));
}

Tensor scatter_reduce(Tensor x, const Tensor& index, const Operand& source, int64_t axis, ScatterReduction reduction,
                      const ScatterReduceOptions& options) {
  const Tensor values = as_tensor(source, x, "scatter_reduce");
  ComposedOp op(
      "scatter_reduce", {x, index, values},
      {{"axis", axis}, {"reduction", reduction}, {"include_self", options.include_self}, {"ties", options.ties}});
  const Folding how{checked_axis(axis, x.shape()), reduction, options.include_self ? Self::included : Self::left_out,
                    options.ties};
  const Tensor used = covered_part(values, index, x, how.axis);
  return op.result(in_corner(std::move(x), index.shape(), how.axis,
                             [&](Tensor corner) { return fold_at(std::move(corner), index, used, how); }));
}

Tensor scatter_add(const Tensor& x, const Tensor& index, const Tensor& source, int64_t axis) {
  ComposedOp op("scatter_add", {x, index, source}, {{"axis", axis}});
  checked_axis(axis, x.shape());
  check_same_rank(x, source, "source");
  return op.result(scatter_reduce(x, index, source, axis, ScatterReduction::sum));
}

Tensor index_add(Tensor x, const Tensor& index, const Tensor& source, int64_t axis) {
  ComposedOp op("index_add", {x, index, source}, {{"axis", axis}});
  const size_t along = checked_axis(axis, x.shape());
  if (index.rank() != 1) fail<ShapeError>("the index must be a vector, not of shape ", index.shape());
  const Shape moved = with_size(x.shape(), along, index.numel());
  if (source.shape() != moved) {
    fail<ShapeError>("for ", index.numel(), " indices along axis ", axis, " of shape ", x.shape(),
                     " the source must have shape ", moved, ", not ", source.shape());
  }
  const Tensor places = broadcast_to(along_axis(index, moved.size(), along), moved);
  return op.result(fold_at(std::move(x), places, source, {along, ScatterReduction::sum}));
}

Tensor index_put(Tensor x, const std::vector<Tensor>& indices, const Operand& values, const IndexPutOptions& options) {
  const Tensor given = as_tensor(values, x, "index_put");
  const ErrorName name("index_put");
  const bool fills_mask = indices.size() == 1 && indices[0].dtype() == DType::boolean && given.rank() == 0;
  if (!fills_mask || options.accumulate) {
    const std::vector<Tensor> positions = without_masks(indices, x.shape(), options.axis);
    return put_at_tuples(std::move(x), positions, given, options);
  }
  // One value under one mask needs no count, so a device need not wait.
  Tensor mask = indices[0];
  const auto first = static_cast<int64_t>(check_mask(mask, x.shape(), options.axis));
  while (first + mask.rank() < x.rank()) mask = unsqueeze(mask, -1);
  return where(mask, given, x);
}

Tensor slice_scatter(Tensor x, const Operand& source, int64_t axis, std::optional<int64_t> start,
                     std::optional<int64_t> stop, int64_t step) {
  const Tensor values = as_tensor(source, x, "slice_scatter");
  Op op("slice_scatter", {x, values}, {{"axis", axis}, {"start", start}, {"stop", stop}, {"step", step}});
  Tensor y = taken_over(x, promote(x.dtype(), values.dtype()));
  {
    const Tensor part = slice(y, axis, start, stop, step);
    static_cast<void>(layout_of(values).broadcast(part.shape()));  // which refuses a shape that does not fit
    copy_into(part, values);
  }
  return op.record(std::move(y), [=](Backward& b) {
    // A view would keep the gradient from being cleared in place.
    if (b.wants(1)) b.give(1, fit_to(clone(slice(b.grad(), axis, start, stop, step)), b.spec(1)));
    if (b.wants(0)) b.give(0, fit_to(slice_scatter(spent_grad(b), 0, axis, start, stop, step), b.spec(0)));
  });
}

std::vector<OpRow> detail::scatter_rows() {
  InputSpec tuples = index_input("indices", draw_tuple_positions);
  tuples.count = InputSpec::Count::one_or_more;
  return {
      scatter_row("scatter", "x with each element of the source put at its index along an axis; the last one stays.",
                  [](Inputs x, const Attrs& a) -> Outputs { return {scatter(x[0], x[1], x[2], a.integer("axis"))}; }),
      scatter_reduce_row(),
      {.name = "index_add",
       .summary = "x with each slice of the source added at its index along an axis.",
       .inputs = {{"x"}, index_input("index", draw_positions), {"source"}},
       .attrs = {required_attr("axis", Kind::integer)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {index_add(x[0], x[1], x[2], a.integer("axis"))}; },
       .samples = {{{{3, 2}, Shape{5}, {5, 2}}, {{"axis", 0}}}, {{{2, 4, 3}, Shape{5}, {2, 5, 3}}, {{"axis", -2}}}},
       .result = {infer::first_shape}},
      {.name = "index_put",
       .summary = "x with values put, or added, at tuples of indices along the axes from a given one on.",
       .inputs = {{"x"}, {"values"}, tuples},
       .attrs = {attr("accumulate", false), attr("axis", 0)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {put_at_tuples(x[0], x.subspan(2), x[1], {a.flag("accumulate"), a.integer("axis")})};
       },
       .samples = {{{{3, 2}, {4, 2}, Shape{4}}},
                   {{{3, 3, 2}, Shape{2}, {4, 1}, Shape{5}}, {{"accumulate", true}}},
                   {{{2, 3, 4}, {2, 5}, Shape{5}, Shape{5}}, {{"axis", 1}}}},
       .result = {infer::first_shape}},
      {.name = "slice_scatter",
       .summary = "x with the source put in place of Python's start:stop:step along an axis.",
       .inputs = {{"x"}, {"source"}},
       .attrs = {required_attr("axis", Kind::integer), optional_attr("start", Kind::integer),
                 optional_attr("stop", Kind::integer), attr("step", 1)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {slice_scatter(x[0], x[1], a.integer("axis"), a.optional_integer("start"), a.optional_integer("stop"),
                               a.integer("step"))};
       },
       .samples = {{{{3, 7}, {3, 2}}, {{"axis", 1}, {"start", 1}, {"stop", 3}}},
                   {{{5, 2}, Shape{2}}, {{"axis", 0}, {"step", -2}}}},
       .result = {infer::first_shape}},
  };
}

}  // namespace subgrad
