// Moves a graph to a device.

#include <subgrad/autograd/freeze.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/control_steps.hpp>
#include <subgrad/graph/execute.hpp>
#include <subgrad/graph/graph.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

std::unordered_set<std::string> Graph::values_for_attrs() const {
  std::unordered_set<std::string> known;
  for (const auto& [name, value] : constants_) {
    if (!optional_places_.contains(name)) known.insert(name);
  }
  const auto is_known = [&](const std::string& name) { return known.contains(name); };
  for (const Step& step : steps_) {
    if (step.op == shape_step || (step.op != grad_step && std::ranges::all_of(names_read_by(step), is_known)))
      known.insert(step.outputs.begin(), step.outputs.end());
  }

  std::unordered_set<std::string> chosen;
  const auto is_chosen = [&](const std::string& name) { return chosen.contains(name); };
  for (size_t i = steps_.size(); i-- > 0;) {
    const Step& step = steps_[i];
    for (const LinkedAttr& attr : step.linked_attrs) {
      if (is_known(attr.from)) chosen.insert(attr.from);
    }
    if (step.op == if_step && is_known(step.inputs[0])) chosen.insert(step.inputs[0]);
    if (std::ranges::none_of(step.outputs, is_chosen)) continue;
    chosen.insert(step.outputs.begin(), step.outputs.end());
    if (step.op == shape_step) continue;
    for (std::string& name : names_read_by(step)) chosen.insert(std::move(name));
  }
  return chosen;
}

Graph to(const Graph& graph, Device device) {
  Graph copy = graph;
  copy.device_ = device;
  copy.host_values_ = device.is_cpu() ? std::unordered_set<std::string>() : graph.values_for_attrs();
  for (const auto& [name, value] : graph.constants_) {
    const Device place = copy.host_values_.contains(name) ? Device() : device;
    // A constant that repeats one number stays that small.
    const Tensor stored = copy_on(place, view_of(value, layout_of(value).without_repeats()));
    copy.constants_.set(name, view_of(stored, layout_of(stored).broadcast(value.shape())));
  }
  std::unordered_map<const TensorBody*, Tensor> moved;  // so that what was tied still is
  for (const auto& [name, parameter] : graph.parameters_) {
    Tensor& own = moved[&body_of(parameter)];
    if (!own.defined()) own = variable(copy_on(device, parameter));
    if (is_frozen(parameter)) freeze(own);
    copy.parameters_.set(name, own);
  }
  return copy;
}

}  // namespace subgrad
