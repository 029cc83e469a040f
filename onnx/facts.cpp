#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/execute.hpp>
#include <subgrad/onnx/facts.hpp>
#include <subgrad/onnx/model.hpp>

#include <algorithm>

namespace subgrad::detail::onnx {
namespace {

/// Enough for shape arithmetic, and little enough that a small file cannot ask for much memory.
constexpr int64_t largest_folded = 256;
constexpr int64_t most_folded_work = int64_t{1} << 24;

Fact fact_of_entries(const Tensor& entries) {
  if (std::ranges::count(entries.to_vector<int64_t>(), unknown_entry) == 0) return fact_of(entries);
  return {DType::int64, entries.shape(), {}, entries};
}

/// Undefined unless the value is a small int64 tensor.
Tensor entries_of(const Fact& fact) {
  const auto is_small = [](int64_t size) { return size >= 0 && size <= largest_folded; };
  if (fact.dtype != DType::int64 || !fact.shape || fact.rank() > 1 || !std::ranges::all_of(*fact.shape, is_small))
    return {};
  return fact.value.defined()     ? fact.value
         : fact.entries.defined() ? fact.entries
                                  : filled(*fact.shape, unknown_entry, DType::int64);
}

/// Runs the step if all that it reads is known and its results are small, or if it only moves entries of such lists.
bool fold(const Step& step, Facts& facts) {
  if (step.op == "shape" && facts.at(step.inputs[0]).shape) {
    std::vector<int64_t> sizes = facts.at(step.inputs[0]).shape->to_vector();
    std::ranges::replace(sizes, any_size, unknown_entry);
    facts[step.outputs[0]] = fact_of_entries(tensor(sizes));
    return true;
  }
  if (!step.linked_attrs.empty() || step.op == grad_step || find_step_op(step.op)->random) return false;
  const auto is_known = [&](const std::string& name) { return name.empty() || facts.at(name).value.defined(); };
  const bool partly = !std::ranges::all_of(step.inputs, is_known);
  const bool moves = is_among(step.op, "slice concat stack squeeze unsqueeze reshape") ||
                     (step.op == "take" && is_known(step.inputs[1]));
  if (partly && !moves) return false;
  Values values;
  for (const std::string& name : step.inputs) {
    if (name.empty()) continue;
    const Tensor& value = values[name] = partly ? entries_of(facts.at(name)) : facts.at(name).value;
    if (!value.defined() || value.numel() > largest_folded) return false;
  }
  try {
    const Budget small({.elements = {largest_folded}, .work = {most_folded_work}});
    run_step(step, values);
  } catch (const LimitError&) {
    return false;
  }
  for (const std::string& name : step.outputs)
    facts[name] = partly ? fact_of_entries(values.at(name)) : fact_of(values.at(name));
  return true;
}

}  // namespace

int64_t Fact::rank() const {
  if (!shape) unsupported("with an input of unknown rank");
  return std::ssize(*shape);
}

int64_t Fact::size(int64_t axis) const { return shape ? (*shape)[checked_axis(axis, *shape)] : any_size; }

Fact fact_of(const Tensor& constant) { return {constant.dtype(), constant.shape(), constant}; }

Fact fact_of(const PartialShape& shape, DType dtype) {
  if (!shape.has_rank()) return {dtype};
  Shape sizes;
  Shape least;
  for (const Dim& dim : shape.dims()) {
    sizes.push_back(dim.size);
    least.push_back(dim.is_free() ? 1 : dim.size);
  }
  numel(least);  // which refuses a shape that cannot exist
  return {dtype, sizes};
}

void add_facts(Step& step, Facts& facts) {
  std::erase_if(step.linked_attrs, [&](const LinkedAttr& link) {
    const Tensor& value = facts.at(link.from).value;
    if (value.defined()) step.attrs.set(link.name, attr_from(*find_step_op(step.op), link.name, value));
    return value.defined();
  });
  if (fold(step, facts)) return;
  PartialCall call = partial_call(step, facts);
  for (; call.output < step.outputs.size(); ++call.output) {
    TensorType type = infer_result(call);
    facts[step.outputs[call.output]] = {type.dtype, std::move(type.shape)};
  }
}

PartialCall partial_call(const Step& step, const Facts& facts) {
  const auto type_of = [&](const std::string& name) { return TensorType{facts.at(name).dtype, facts.at(name).shape}; };
  PartialCall call{*find_step_op(step.op), {}, {}};
  for (const std::string& name : step.inputs)
    call.inputs.push_back(name.empty() ? std::nullopt : std::optional(type_of(name)));
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.inputs[i] || call.row.input(i).count == InputSpec::Count::optional) continue;
    fail<ValueError>(step.op, ": the input ", call.row.input(i).name, " is required");
  }
  for (const LinkedAttr& link : step.linked_attrs) {
    PendingAttr& attr = call.pending.emplace_back(PendingAttr{link.name, type_of(link.from)});
    if (const Tensor& entries = facts.at(link.from).entries; entries.defined())
      attr.entries = entries.to_vector<int64_t>();
  }
  call.attrs = with_defaults(call.row, step.attrs, call.pending);
  return call;
}

const std::string* link_of(const Step& step, std::string_view attr) {
  const auto found = std::ranges::find(step.linked_attrs, attr, &LinkedAttr::name);
  return found != step.linked_attrs.end() ? &found->from : nullptr;
}

}  // namespace subgrad::detail::onnx
