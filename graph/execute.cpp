#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/scoped_value.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/core/trace_watch.hpp>
#include <subgrad/graph/control_steps.hpp>
#include <subgrad/graph/execute.hpp>
#include <subgrad/graph/json.hpp>
#include <subgrad/ops/shape/copies.hpp>

#include <algorithm>
#include <new>

namespace subgrad::detail {
namespace {

/// Only the sizes of a split can be longer than a shape, and each of those becomes a tensor.
constexpr Limit linked_list_limit{65536, "numbers"};

Outputs run_grad(Inputs inputs, const Attrs& /*attrs*/) {
  const Seed seed = seed_of(inputs[0], inputs[2]);
  if (!inputs[1].requires_grad()) fail<AutogradError>("grad: the second input is not tracked");
  return sweep_to({&seed, 1}, inputs.subspan(1, 1), {.create_graph = true, .retain_graph = true});
}

const Tensor& value_named(const Step& step, const Values& values, const std::string& name) {
  const auto found = values.find(name);
  if (found == values.end()) fail<ValueError>(step.op, ": there is no value named ", json_string(name));
  return found->second;
}

}  // namespace

AttrValue attr_from(const OpRow& row, const std::string& name, const Tensor& x) {
  using Kind = AttrSpec::Kind;
  const auto spec = std::ranges::find_if(row.attrs, [&](const AttrSpec& attr) { return attr.name == name; });
  if (spec == row.attrs.end() || spec->kind == Kind::choice) {
    fail<ValueError>(row.name, ": there is no attribute ", json_string(name), " that can come from a tensor");
  }
  const bool list = spec->kind == Kind::integers;
  if (list ? x.rank() > 1 : x.numel() != 1) {
    fail<ShapeError>(row.name, ": the attribute \"", name, "\" needs ", list ? "rank 0 or 1" : "one element",
                     ", not a tensor of shape ", x.shape());
  }
  // An empty list is float32 unless the file says otherwise, and has no value that could be a fraction.
  if (spec->kind != Kind::number && is_floating(x.dtype()) && x.numel() > 0) {
    fail<DTypeError>(row.name, ": the attribute \"", name, "\" cannot come from a ", x.dtype(), " tensor");
  }
  if (x.numel() > linked_list_limit.most) {
    fail<LimitError>(row.name, ": the attribute \"", name, "\" of shape ", x.shape(), " is above ", linked_list_limit);
  }
  if (list) return Ints(x.to_vector<int64_t>());
  if (spec->kind == Kind::flag) return x.item<bool>();
  return is_floating(x.dtype()) ? AttrValue(x.item<double>()) : AttrValue(x.item<int64_t>());
}

const OpRow* find_step_op(std::string_view name) {
  static const OpRow grad_row{
      .name = grad_step.data(),
      .summary = "The gradient of y for x, as a result that can be differentiated again.",
      .inputs = {{"y"}, {"x"}, {"grad_output", Domain::real, InputSpec::Count::optional}},
      .run = run_grad,
      .samples = {},
      .result = {[](const PartialCall& c) { return c.inputs[1]->shape; },
                 [](const PartialCall& c) { return c.inputs[1]->dtype; }},
  };
  if (const OpRow* row = find_op(name)) return row;
  return name == grad_step ? &grad_row : find_control_step(name);
}

std::vector<std::string_view> step_op_names() {
  std::vector<std::string_view> names;
  for (const OpFamily& family : op_families()) {
    for (const OpRow& row : family.rows) names.emplace_back(row.name);
  }
  names.push_back(grad_step);
  return names;
}

const OpRow& step_op(std::string_view name) {
  if (const OpRow* row = find_step_op(name)) return *row;
  fail<ValueError>("there is no op ", json_string(name), "; the nearest is ",
                   json_string(nearest_word(name, step_op_names())));
}

Outputs LinkedCall::run(Inputs inputs, Attrs attrs) const {
  for (const auto& [name, x] : links) {
    // This read is part of the step, so a trace has nothing to refuse.
    const TracePause unwatched;
    const FixedReads fixed(row.name);
    attrs.set(name, attr_from(row, name, x));
  }
  const ScopedValue<const LinkedCall*> announced(running, this);
  return run_op(row, inputs, attrs);
}

Seed seed_of(const Tensor& result, const Tensor& gradient) {
  if (!is_floating(result.dtype())) fail<AutogradError>("grad: a result of dtype ", result.dtype(), " has no gradient");
  if (!gradient.defined()) return {result, filled(result.shape(), 1, result.dtype(), result.device())};
  if (gradient.shape() != result.shape()) {
    fail<ShapeError>("grad: the upstream gradient has shape ", gradient.shape(), ", but its result ", result.shape());
  }
  return {result, cast(gradient, result.dtype())};
}

void run_step(const Step& step, Values& values) try {
  LinkedCall call{step_op(step.op), {}};
  std::vector<Tensor> inputs;
  inputs.reserve(step.inputs.size());
  for (const std::string& name : step.inputs) {
    inputs.push_back(name.empty() ? Tensor() : value_named(step, values, name));
  }
  for (const LinkedAttr& attr : step.linked_attrs)
    call.links.emplace_back(attr.name, value_named(step, values, attr.from));
  Outputs results = call.run(inputs, step.attrs);
  if (results.size() < step.outputs.size()) {
    fail<ValueError>(step.op, ": the step names ", step.outputs.size(), " outputs, but the op gave ", results.size());
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) values[step.outputs[i]] = std::move(results[i]);
} catch (const std::bad_alloc&) {
  fail<Error>(step.op, ": out of memory, with ", values.size(), " values alive");
}

std::unordered_set<std::string> keep_needed(std::vector<Step>& steps, std::unordered_set<std::string> names) {
  std::vector<Step> kept;
  for (size_t i = steps.size(); i-- > 0;) {
    Step& step = steps[i];
    if (std::ranges::none_of(step.outputs, [&](const std::string& name) { return names.contains(name); })) continue;
    for (std::string& name : names_read_by(step)) names.insert(std::move(name));
    kept.push_back(std::move(step));
  }
  std::ranges::reverse(kept);
  steps = std::move(kept);
  return names;
}

}  // namespace subgrad::detail
