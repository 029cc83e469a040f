#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/graph.hpp>
#include <subgrad/graph/json.hpp>

#include <algorithm>
#include <unordered_set>

namespace subgrad {

using namespace detail;

bool PartialShape::fits(const Shape& shape) const {
  const auto fits_axis = [](const Dim& dim, int64_t size) { return dim.is_free() || dim.size == size; };
  return !has_rank_ || std::ranges::equal(dims_, shape, fits_axis);
}

void Graph::require_unused(const std::string& name) const {
  if (name.empty()) fail<ValueError>("graph: a name cannot be empty");
  if (contains(name)) fail<ValueError>("graph: the name ", json_string(name), " is taken");
}

const std::string& Graph::value_name(const std::string& name, std::string_view user) const {
  if (const auto found = places_.find(name); found != places_.end()) {
    return found->second.kind == Place::Kind::output ? outputs_[found->second.index].value : found->first;
  }
  Names known;
  for (const auto& [other, place] : places_) known.emplace_back(other);
  std::ranges::sort(known);
  fail<ValueError>(user, ": the graph has no value named ", json_string(name),
                   known.empty() ? "" : "; the nearest is " + json_string(nearest_word(name, known)));
}

std::string Graph::unused_name(std::string_view stem) const {
  std::string name(stem);
  // Counting from the number of names, and not from 1, finds a free one at once however often a stem is used.
  for (size_t number = places_.size(); name.empty() || contains(name); ++number) {
    name = std::string(stem) + "_" + std::to_string(number);
  }
  return name;
}

std::string Graph::add_input(std::string name, PartialShape shape, DType dtype) {
  require_unused(name);
  if (std::ssize(shape.dims()) > max_rank) {
    fail<ShapeError>("graph: the input ", json_string(name), " has rank ", shape.dims().size(), ", above the limit of ",
                     max_rank);
  }
  for (const Dim& dim : shape.dims()) {
    if (dim.size < any_size) fail<ShapeError>("graph: the input ", json_string(name), " cannot have shape ", shape);
  }
  places_[name] = {Place::Kind::input, inputs_.size()};
  inputs_.push_back({name, std::move(shape), dtype});
  return name;
}

std::string Graph::add_constant(std::string name, const Tensor& values) {
  require_unused(name);
  constants_.add(name, alias_of(values));
  places_[name] = {Place::Kind::constant, constants_.size() - 1};
  return name;
}

std::string Graph::add_parameter(std::string name, const Tensor& values) {
  require_unused(name);
  if (!is_floating(values.dtype())) {
    fail<DTypeError>("graph: the parameter ", json_string(name), " must be floating, not ", values.dtype());
  }
  parameters_.add(name, is_variable(values) ? values : variable(values));
  places_[name] = {Place::Kind::parameter, parameters_.size() - 1};
  return name;
}

void Graph::add_optional_input(const std::string& name, PartialShape shape) {
  const NamedTensors& stored = constants_.contains(name) ? constants_ : parameters_;
  if (!stored.contains(name)) {
    fail<ValueError>("graph: the optional input ", json_string(name), " must be a constant or a parameter");
  }
  if (!shape.fits(stored[name].shape())) {
    fail<ShapeError>("graph: the optional input ", json_string(name), " takes shape ", shape, ", but its value has ",
                     stored[name].shape());
  }
  if (!optional_places_.emplace(name, optional_inputs_.size()).second)
    fail<ValueError>("graph: ", json_string(name), " is an optional input already");
  optional_inputs_.push_back({name, std::move(shape), stored[name].dtype()});
}

std::string Graph::add_step(Step step) {
  check_step(step);
  for (std::string& input : step.inputs) {
    if (!input.empty()) input = value_name(input, step.op);
  }
  for (LinkedAttr& attr : step.linked_attrs) attr.from = value_name(attr.from, step.op);
  if (step.outputs.empty()) step.outputs = {unused_name(step.op + "_" + std::to_string(steps_.size()))};
  std::unordered_set<std::string_view> distinct;
  for (const std::string& name : step.outputs) {
    require_unused(name);
    if (!distinct.insert(name).second) fail<ValueError>(step.op, ": two results are named ", json_string(name));
  }
  for (const std::string& name : step.outputs) places_[name] = {Place::Kind::step, steps_.size()};
  return steps_.emplace_back(std::move(step)).outputs.front();
}

std::string Graph::add_step(std::string op, std::vector<std::string> inputs, Attrs attrs) {
  return add_step({std::move(op), std::move(inputs), {}, std::move(attrs)});
}

void Graph::add_output(const std::string& value) { add_output(value, value); }

void Graph::add_output(std::string name, const std::string& value) {
  std::string source = value_name(value, "add_output");
  if (name != source) {
    require_unused(name);
    places_[name] = {Place::Kind::output, outputs_.size()};
  }
  if (std::exchange(places_.at(name).is_output, true))
    fail<ValueError>("graph: ", json_string(name), " is an output already");
  outputs_.push_back({std::move(name), std::move(source)});
}

}  // namespace subgrad
