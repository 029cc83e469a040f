#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/execute.hpp>
#include <subgrad/graph/json.hpp>
#include <subgrad/graph/tracer.hpp>

#include <algorithm>

namespace subgrad::detail {

std::string Tracer::fresh_name(std::string_view stem) {
  std::string name(stem);
  size_t& number = last_numbers_[name];
  while (!taken_.insert(name).second) name = std::string(stem) + "_" + std::to_string(++number);
  return name;
}

void Tracer::bind(const Tensor& x, std::string name) { named_[&body_of(x)] = {x, std::move(name)}; }

const std::string* Tracer::find(const Tensor& x) const {
  const auto found = named_.find(&body_of(x));
  return found != named_.end() ? &found->second.name : nullptr;
}

std::string Tracer::name_for(const Tensor& x) {
  if (find(x) == nullptr) bind(x, on_first_seen_(x));
  return *find(x);
}

Step Tracer::step_for(const OpCall& call) {
  if (call.rerun) {
    throw ValueError(text("the custom op ", json_string(call.name),
                          " cannot be a step: it is C++ code, and steps name only the ops of the library"));
  }
  if (find_step_op(call.name) == nullptr) {
    throw ValueError(text("the op ", json_string(call.name), " cannot be a step: it is internal to a derivative"));
  }
  Step step{.op = call.name, .inputs = {}, .outputs = {}};
  for (const Tensor& input : call.inputs) step.inputs.push_back(input.defined() ? name_for(input) : "");
  while (!step.inputs.empty() && step.inputs.back().empty()) step.inputs.pop_back();

  if (const LinkedCall* linked = LinkedCall::running; linked != nullptr && step.op == linked->row.name) {
    for (const auto& [name, x] : linked->links) step.linked_attrs.push_back({name, name_for(x)});
  }
  for (const Attrs::Entry& attr : call.attrs) {
    if (std::ranges::count(step.linked_attrs, attr.name, &LinkedAttr::name) == 0) step.attrs.set(attr.name, attr.value);
  }

  for (const Tensor& output : call.outputs) {
    step.outputs.push_back(fresh_name(step.op));
    // An op with nothing to do may return its input. That keeps its name, so that a gradient for it counts every use.
    if (find(output) == nullptr) bind(output, step.outputs.back());
  }
  return step;
}

}  // namespace subgrad::detail
