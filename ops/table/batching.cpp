#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/batching.hpp>

#include <algorithm>
#include <numeric>

namespace subgrad::detail {
namespace {

bool has_attr(const OpRow& row, std::string_view name) {
  return std::ranges::any_of(row.attrs, [&](const AttrSpec& spec) { return name == spec.name; });
}

/// An axis of one example, as an axis of the batch.
int64_t shifted(int64_t axis) { return axis < 0 ? axis : axis + 1; }

Ints shifted(Ints axes) {
  for (int64_t& axis : axes) axis = shifted(axis);
  return axes;
}

Ints after(int64_t first, Ints list) {
  list.insert_at(0, first);
  return list;
}

Ints axes_from(int64_t first, int64_t count) {
  Ints axes = Ints::filled(static_cast<size_t>(count), 0);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

/// `change(i)` in place of each input that is not left out.
std::vector<Tensor> each_input(const BatchedCall& call, FunctionRef<Tensor(size_t)> change) {
  std::vector<Tensor> inputs(call.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (call.inputs[i].defined()) inputs[i] = change(i);
  }
  return inputs;
}

}  // namespace

Shape BatchedCall::shape(size_t input) const {
  return mapped[input] ? infer::without(inputs[input].shape(), 0) : inputs[input].shape();
}

int64_t BatchedCall::highest_rank() const {
  int64_t highest = 0;
  for (size_t i = 0; i < inputs.size(); ++i) highest = std::max(highest, inputs[i].defined() ? rank(i) : 0);
  return highest;
}

Shape BatchedCall::with_batch(const Shape& shape) const { return after(size, shape); }

Tensor BatchedCall::batched(size_t input) const {
  return mapped[input] ? inputs[input] : broadcast_to(on_current_device(inputs[input]), with_batch(shape(input)));
}

Tensor BatchedCall::batched(size_t input, int64_t rank) const {
  const Tensor x = batched(input);
  return x.rank() > rank ? x : reshape(x, with_batch(infer::padded(shape(input), static_cast<size_t>(rank))));
}

Tensor BatchedCall::aligned(size_t input, int64_t rank) const {
  return mapped[input] ? batched(input, rank) : inputs[input];
}

Outputs BatchedCall::run(const std::vector<Tensor>& others, const Attrs& changed) const {
  if (changed.empty()) return row.run(others, attrs);
  Attrs all = attrs;
  for (const Attrs::Entry& entry : changed) all.set(entry.name, entry.value);
  return row.run(others, all);
}

Outputs BatchedCall::fitted(const Tensor& y) const { return {reshape(y, with_batch(examples[0].shape()))}; }

Tensor moved_axis(const Tensor& x, int64_t from, int64_t to) {
  Ints order = axes_from(0, x.rank());
  order.erase_at(static_cast<size_t>(from));
  order.insert_at(static_cast<size_t>(to), from);
  return permute(x, order);
}

Outputs batch::constant(const BatchedCall& /*call*/) { return {}; }

Outputs batch::elementwise(const BatchedCall& call) {
  if (call.attrs.has("axis") || call.attrs.has("axes")) return {};
  Shape common;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.inputs[i].defined()) continue;
    // One that does not fit makes a shape that is not the result's.
    const Shape own = infer::padded(call.shape(i), common.size());
    common = infer::padded(common, own.size());
    for (size_t axis = 0; axis < own.size(); ++axis)
      common[axis] = own[axis] == 1 || own[axis] == common[axis] ? common[axis] : common[axis] == 1 ? own[axis] : -1;
  }
  if (common != call.examples[0].shape()) return {};
  return call.run(each_input(call, [&](size_t i) { return call.aligned(i, std::ssize(common)); }));
}

Outputs batch::leading(const BatchedCall& call) {
  return call.run(each_input(call, [&](size_t i) { return call.batched(i); }));
}

Outputs batch::along_axes(const BatchedCall& call) {
  if (std::ranges::count_if(call.inputs, &Tensor::defined) > 1) return {};
  if (!has_attr(call.row, "axis") || call.attrs.has("axis")) return along_shared_axes(call);
  // Without its axis, the op takes all elements as one line.
  if (call.examples.size() > 1) return {};
  std::vector<Tensor> lines = call.inputs;
  lines[0] = reshape(call.batched(0), {call.size, numel(call.shape(0))});
  return call.fitted(call.run(lines, {{"axis", 1}})[0]);
}

Outputs batch::along_shared_axes(const BatchedCall& call) {
  const int64_t rank = call.highest_rank();
  Attrs changed;
  for (const char* name : {"axis", "axis0", "axis1"}) {
    if (call.attrs.has(name)) changed.set(name, shifted(call.attrs.integer(name)));
  }
  if (has_attr(call.row, "axes"))
    changed.set("axes", call.attrs.has("axes") ? shifted(call.attrs.integers("axes")) : axes_from(1, rank));
  return call.run(each_input(call, [&](size_t i) { return call.batched(i, rank); }), changed);
}

Outputs batch::reshaping(const BatchedCall& call) { return call.fitted(call.batched(0)); }

Outputs batch::drawing(const BatchedCall& call) {
  return call.run({}, {{"shape", call.with_batch(call.attrs.integers("shape"))}});
}

Outputs batch::permuting(const BatchedCall& call) {
  return call.run(call.inputs, {{"axes", after(0, shifted(call.attrs.integers("axes")))}});
}

Outputs batch::broadcasting(const BatchedCall& call) {
  const Tensor& y = call.examples[0];
  return {broadcast_to(call.batched(0, y.rank()), call.with_batch(y.shape()))};
}

Outputs batch::tiling(const BatchedCall& call) { return call.run({call.batched(0, call.examples[0].rank())}); }

Outputs batch::padding(const BatchedCall& call) {
  return call.run(call.inputs, {{"before", after(0, call.attrs.integers("before"))},
                                {"after", after(0, call.attrs.integers("after"))}});
}

Outputs batch::taking(const BatchedCall& call) {
  const std::optional<int64_t> given = call.attrs.optional_integer("axis");
  const Shape whole = given ? call.shape(0) : Shape{numel(call.shape(0))};
  const auto axis = static_cast<int64_t>(checked_axis(given.value_or(0), whole));
  const Tensor x = reshape(on_current_device(call.inputs[0]), call.mapped[0] ? call.with_batch(whole) : whole);
  if (!call.mapped[0]) return {moved_axis(take(x, call.inputs[1], axis), axis, 0)};
  if (!call.mapped[1]) return {take(x, call.inputs[1], axis + 1)};
  const Shape along = infer::with(Shape::filled(whole.size(), 1), axis, numel(call.shape(1)));
  return call.fitted(take_along_axis(x, reshape(call.inputs[1], call.with_batch(along)), axis + 1));
}

Outputs batch::searching(const BatchedCall& call) {
  if (call.rank(0) > 1) return leading(call);
  const Tensor values = reshape(call.batched(1), {call.size, numel(call.shape(1))});
  return call.fitted(call.run({call.inputs[0], values})[0]);
}

}  // namespace subgrad::detail
