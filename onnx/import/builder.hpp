#pragma once

#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/scoped_value.hpp>
#include <subgrad/graph/graph.hpp>
#include <subgrad/onnx/import/value.hpp>

namespace subgrad::detail::onnx {

/// Collects the steps of a model under numbers, and makes a graph of those that turn out to be needed. While it lives,
/// the functions on `Value` add to it.
class Builder {
 public:
  explicit Builder(const Limit& value_limit) : value_limit_(value_limit) {}
  static Builder& current() { return *current_; }

  Value add_input(const Graph::Input& input);
  Value add_parameter(const std::string& name, const Tensor& values);
  /// A parameter or a constant of which only what `input` declares is known, since a run may feed another.
  Value add_optional_input(const Graph::Input& input, const Tensor& values, bool trained);
  Value add_constant(const Tensor& values);
  /// A constant that is in the graph even if no step reads it.
  Value add_named_constant(const std::string& name, const Tensor& values);
  ValueList add_step(Step step, size_t outputs);

  /// One step for each value, however often it is asked for.
  Value shape_of(Value x);
  /// The step that computes a value if its op is `op`, and else null.
  const Step* maker(const std::string& key, std::string_view op) const;

  /// Gives a value its name in the model, unless it has one.
  void name(Value value, const std::string& name) { names_.try_emplace(value.key(), name); }

  Graph graph(const std::vector<std::pair<std::string, Value>>& outputs);

 private:
  Value add(Fact fact);

  static inline thread_local Builder* current_ = nullptr;

  ScopedValue<Builder*> scope_{current_, this};
  Limit value_limit_;
  Graph graph_;
  Facts facts_;
  std::vector<Step> steps_;
  std::unordered_map<std::string, size_t> makers_;
  std::unordered_map<std::string, Value> shapes_;
  std::unordered_map<std::string, std::string> names_;
};

}  // namespace subgrad::detail::onnx
