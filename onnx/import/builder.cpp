#include <subgrad/graph/execute.hpp>
#include <subgrad/onnx/import/builder.hpp>
#include <subgrad/onnx/model.hpp>

namespace subgrad::detail::onnx {

Value Builder::add(Fact fact) {
  if (std::ssize(facts_) >= value_limit_.most) fail<IoError>("the model is above ", value_limit_);
  return Value(*facts_.emplace(std::to_string(facts_.size()), std::move(fact)).first);
}

Value Builder::add_input(const Graph::Input& input) {
  const Value value = add(fact_of(input.shape, input.dtype));
  name(value, graph_.add_input(input.name, input.shape, input.dtype));
  return value;
}

Value Builder::add_parameter(const std::string& name, const Tensor& values) {
  const Value value = add({values.dtype(), values.shape()});
  this->name(value, graph_.add_parameter(name, values));
  return value;
}

Value Builder::add_optional_input(const Graph::Input& input, const Tensor& values, bool trained) {
  const Value value = add(fact_of(input.shape, values.dtype()));
  name(value, trained ? graph_.add_parameter(input.name, values) : graph_.add_constant(input.name, values));
  graph_.add_optional_input(input.name, input.shape);
  return value;
}

Value Builder::add_constant(const Tensor& values) { return add(fact_of(values)); }

Value Builder::add_named_constant(const std::string& name, const Tensor& values) {
  const Value value = add_constant(values);
  this->name(value, graph_.add_constant(name, values));
  return value;
}

ValueList Builder::add_step(Step step, size_t outputs) {
  check_input_count(*find_step_op(step.op), step.inputs.size());
  ValueList results;
  for (size_t i = 0; i < outputs; ++i) {
    results.push_back(add({}));
    step.outputs.push_back(results.back().key());
  }
  add_facts(step, facts_);
  if (results.front().is_known()) return results;
  makers_[results.front().key()] = steps_.size();
  steps_.push_back(std::move(step));
  return results;
}

Value Builder::shape_of(Value x) {
  Value& shape = shapes_[x.key()];
  if (!shape) shape = call("shape", {x});
  return shape;
}

const Step* Builder::maker(const std::string& key, std::string_view op) const {
  const auto found = makers_.find(key);
  return found != makers_.end() && steps_[found->second].op == op ? &steps_[found->second] : nullptr;
}

Graph Builder::graph(const std::vector<std::pair<std::string, Value>>& outputs) {
  // A named result stays even if no output needs it, since it can be fetched.
  std::unordered_set<std::string> needed;
  std::unordered_set<std::string> taken;
  for (const auto& [key, name] : names_) {
    needed.insert(key);
    taken.insert(name);
  }
  for (const auto& [name, value] : outputs) taken.insert(name);
  keep_needed(steps_, std::move(needed));

  const auto final_name = [&](const std::string& key, const std::string& stem) {
    if (!names_.contains(key)) {
      std::string made_up = stem + "_" + key;
      while (!taken.insert(made_up).second) made_up += '_';
      names_[key] = made_up;
    }
    return names_[key];
  };
  // A constant joins the graph when it is first used.
  const auto use = [&](const std::string& key) {
    if (key.empty()) return key;
    const std::string name = final_name(key, "constant");
    return graph_.contains(name) ? name : graph_.add_constant(name, facts_.at(key).value);
  };
  for (Step& step : steps_) {
    for (std::string& key : step.inputs) key = use(key);
    for (LinkedAttr& link : step.linked_attrs) link.from = use(link.from);
    for (std::string& key : step.outputs) key = final_name(key, step.op);
    graph_.add_step(std::move(step));
  }
  for (const auto& [name, value] : outputs) {
    const std::string source = use(value.key());
    source == name ? graph_.add_output(name) : graph_.add_output(name, source);
  }
  return std::move(graph_);
}

}  // namespace subgrad::detail::onnx
