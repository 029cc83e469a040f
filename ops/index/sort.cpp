#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/minimum.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/index/sort.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <algorithm>
#include <bit>

namespace subgrad {

using namespace detail;

namespace {

/// The first `count` indices of the stable order along `axis`.
Tensor order_of(const Tensor& x, int64_t axis, int64_t count, bool descending) {
  const DType widest = is_floating(x.dtype()) ? DType::float64 : DType::int64;
  const DType keys = Scalar(x.size(axis)).fits(DType::int32) ? compute_dtype(x.dtype()) : widest;
  const Tensor rows = dense(transpose(alias_of(x), axis, -1), keys);
  Shape shape = rows.shape();
  shape.back() = count;
  const Tensor order = uninitialized(shape, DType::int64);
  launch(kernels::Sort{descending}, {order}, {rows});
  return dense(transpose(order, axis, -1), DType::int64);
}

Sorted in_order(ComposedOp& op, const Tensor& x, int64_t axis, const Tensor& indices) {
  Outputs results = op.results({take_along_axis(x, indices, axis), indices});
  return {std::move(results[0]), std::move(results[1])};
}

/// A binary search of all values at once: each round moves a count on by a power of two, if that passes only smaller
/// elements.
Tensor composed_search(const Tensor& sorted, const Tensor& values, bool right) {
  const auto is_below = [](const Tensor& a, const Tensor& b) {
    return logical_or(a < b, logical_and(isnan(b), a == a));
  };
  const int64_t length = sorted.size(-1);
  Tensor counts = filled(values.shape(), 0, DType::int64);
  for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(length)); step > 0; step /= 2) {
    const Tensor next = counts + step;
    const Tensor place = minimum(next, length) - 1;
    const Tensor last = sorted.rank() == 1 ? take(sorted, place, 0) : take_along_axis(sorted, place, -1);
    const Tensor passes = right ? logical_not(is_below(values, last)) : is_below(last, values);
    counts = where(logical_and(next <= length, passes), next, counts);
  }
  return counts;
}

Outputs as_outputs(const Sorted& sorted) { return {sorted.values, sorted.indices}; }

DType values_then_indices(const PartialCall& call) { return call.output == 0 ? call.inputs[0]->dtype : DType::int64; }

MaybeShape topk_shape(const PartialCall& call) {
  if (call.is_pending("axis")) return infer::any_sizes(call.rank());
  return infer::with(call.x(), call.attrs.integer("axis"), call.size_in("k"));
}

}  // namespace

Sorted sort(const Tensor& x, int64_t axis, const SortOptions& options) {
  ComposedOp op("sort", {x}, {{"axis", axis}, {"descending", options.descending}});
  return in_order(op, x, axis, order_of(x, axis, x.size(axis), options.descending));
}

Sorted topk(const Tensor& x, int64_t k, int64_t axis, const TopkOptions& options) {
  ComposedOp op("topk", {x}, {{"k", k}, {"axis", axis}, {"largest", options.largest}});
  if (k < 0 || k > x.size(axis)) {
    fail<ValueError>("k = ", k, " is out of range for axis ", axis, " of shape ", x.shape(), "; use 0 to ",
                     x.size(axis));
  }
  return in_order(op, x, axis, order_of(x, axis, k, options.largest));
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, const SearchOptions& options) {
  Op op("searchsorted", {sorted, values}, {{"right", options.right}});
  const Shape& shape = sorted.shape();
  if (shape.empty()) fail<ShapeError>("the sorted sequence needs an axis, but has shape ", shape);
  if (shape.size() > 1 &&
      (values.rank() != sorted.rank() || !std::equal(shape.begin(), shape.end() - 1, values.shape().begin()))) {
    fail<ShapeError>("the values, of shape ", values.shape(), ", must match the sorted sequences, of shape ", shape,
                     ", in all axes but the last");
  }
  const DType compute = compute_dtype(promote(sorted.dtype(), values.dtype()));
  const Tensor rows = dense(sorted, compute);
  const Tensor sought = dense(on_current_device(values), compute);
  const kernels::Search kernel{options.right};
  if (!supports(kernel)) return op.untracked(composed_search(rows, sought, options.right));
  Tensor places = uninitialized(values.shape(), DType::int64);
  launch(kernel, {places}, {rows, sought});
  return op.untracked(std::move(places));
}

Tensor one_hot(const Tensor& indices, int64_t classes) {
  Op op("one_hot", {indices}, {{"classes", classes}});
  if (classes < 0) fail<ValueError>("the number of classes must not be negative, but is ", classes);
  const Tensor column = unsqueeze(as_int64(indices), -1);
  const auto refuse = [](Scalar index, Details known) {
    fail<ValueError>("index ", index, " is out of range for ", known[0], " classes");
  };
  check_range(column, {-classes, classes - 1, refuse, {&classes, 1}});
  Shape shape = indices.shape();
  shape.push_back(classes);
  Tensor y = filled(shape, 0, DType::int64);
  const Tensor units = broadcast_to(filled({}, 1, DType::int64), column.shape());
  launch(kernels::Scatter{indices.shape().size()}, {y}, {units, column});
  return op.untracked(std::move(y));
}

std::vector<OpRow> detail::sort_rows() {
  return {
      {.name = "sort",
       .summary = "The values in stable order along an axis, then their indices; a NaN is the largest.",
       .inputs = {{"x"}},
       .attrs = {attr("axis", -1), attr("descending", false)},
       .outputs = 2,
       .run = [](Inputs x,
                 const Attrs& a) { return as_outputs(sort(x[0], a.integer("axis"), {a.flag("descending")})); },
       .samples = {{{{3, 5}}}, {{{2, 4, 3}}, {{"axis", 1}, {"descending", true}}}},
       .result = {infer::first_shape, values_then_indices},
       .batch = batch::along_axes},
      {.name = "topk",
       .summary = "The k largest or smallest values along an axis in stable order, then their indices.",
       .inputs = {{"x"}},
       .attrs = {required_attr("k", Kind::integer), attr("axis", -1), attr("largest", true)},
       .outputs = 2,
       .run =
           [](Inputs x, const Attrs& a) {
             return as_outputs(topk(x[0], a.integer("k"), a.integer("axis"), {a.flag("largest")}));
           },
       .samples = {{{{3, 5}}, {{"k", 2}}}, {{{14, 2}}, {{"k", 2}, {"axis", 0}, {"largest", false}}}},
       .result = {topk_shape, values_then_indices},
       .batch = batch::along_axes},
      {.name = "searchsorted",
       .summary = "The places at which values would go into an ascending last axis.",
       .inputs = {{"sorted", Domain::sorted}, {"values"}},
       .attrs = {attr("right", false)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {searchsorted(x[0], x[1], {a.flag("right")})}; },
       .samples = {{{Shape{6}, Shape{2, 3}}}, {{{2, 5}, {2, 3}}, {{"right", true}}}},
       .result = {[](const PartialCall& c) -> MaybeShape { return c.x(1); }, infer::int64},
       .batch = batch::searching},
      {.name = "one_hot",
       .summary = "A new last axis that holds 1 at each index and 0 elsewhere, as int64.",
       .inputs = {index_input("indices",
                              [](const PartialCall& c, const Shape& shape) {
                                return draw_indices(shape, c.attrs.optional_integer("classes").value_or(1));
                              })},
       .attrs = {required_attr("classes", Kind::integer)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {one_hot(x[0], a.integer("classes"))}; },
       .samples = {{{{2, 3}}, {{"classes", 4}}}, {{Shape{}}, {{"classes", 2}}}},
       .result = {[](const PartialCall& c) -> MaybeShape { return infer::joined(c.x(), {c.size_in("classes")}); },
                  infer::int64},
       .batch = batch::leading},
  };
}

}  // namespace subgrad
