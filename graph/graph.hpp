#pragma once

// A computation as data; see docs/graphs.md.

#include <subgrad/graph/partial_shape.hpp>
#include <subgrad/graph/step.hpp>
#include <subgrad/io/named_tensors.hpp>

#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace subgrad {

/// What one run of a graph from a file may ask for; see docs/limits.md.
struct RunLimits {
  /// The elements of one tensor that a step computes.
  int64_t elements = int64_t{1} << 30;
  /// The memory of the computed tensors that are alive at once.
  int64_t run_bytes = int64_t{3} << 30;
  /// A unit is about one element read, or eight multiply-adds of a matrix product.
  int64_t work = int64_t{1} << 35;
};

/// Named inputs, constants, parameters, steps and outputs. Every value has one name, and a step can use only the names
/// before it. A call that throws leaves the graph as it was. A copy shares the tensors of the original.
class Graph {
 public:
  struct Input {
    std::string name;
    PartialShape shape;
    DType dtype;
  };
  /// `{.op = "topk", .inputs = {"x"}, .outputs = {"values", "indices"}, .attrs = {{"k", 2}}}`. Its `linked_attrs` take
  /// their values from tensors at run time: `{{"axes", "name"}}`. An empty name is an optional input left out.
  using Step = detail::Step;
  struct Output {
    std::string name;
    /// The name of the value that it gives.
    std::string value;
  };

  // These return the name that they were given. One that is empty or taken is a `ValueError`.
  std::string add_input(std::string name, PartialShape shape, DType dtype = DType::float32);
  /// No gradient flows to a constant. The graph shares its elements.
  std::string add_constant(std::string name, const Tensor& values);
  /// A variable is kept as it is, and any other floating tensor becomes one.
  std::string add_parameter(std::string name, const Tensor& values);
  /// Lets a run feed a tensor of `shape` and of the same dtype in place of a constant or a parameter, which must fit
  /// `shape` too. A run that does not feed it uses the stored one.
  void add_optional_input(const std::string& name, PartialShape shape);

  /// Returns the name of the step's first result, which it makes up if `outputs` is empty. An unknown op, attribute or
  /// input is a `ValueError`; shapes and dtypes are checked when the step runs.
  std::string add_step(Step step);
  /// The same: `add_step("reduce_min", {"x"}, {{"axes", {0, 1}}})`.
  std::string add_step(std::string op, std::vector<std::string> inputs, Attrs attrs = {});

  /// Makes a value an output, under its own name or under a new one.
  void add_output(const std::string& value);
  void add_output(std::string name, const std::string& value);

  /// Whether a value or an output has that name.
  bool contains(const std::string& name) const { return places_.contains(name); }
  /// `stem` if that is free, else `stem` with a number.
  std::string unused_name(std::string_view stem) const;

  const std::vector<Input>& inputs() const { return inputs_; }
  /// The constants and parameters that may be fed. They are not among `inputs`.
  const std::vector<Input>& optional_inputs() const { return optional_inputs_; }
  const NamedTensors& constants() const { return constants_; }
  /// The variables that an optimizer updates.
  const NamedTensors& parameters() const { return parameters_; }
  const std::vector<Step>& steps() const { return steps_; }
  const std::vector<Output>& outputs() const { return outputs_; }

  /// The outputs or other values that `fetches` names, or all outputs if it is empty. Only the steps that they need
  /// run, and only the inputs that those need must be fed. Gradients flow to the parameters and to tracked feeds.
  NamedTensors run(const NamedTensors& feeds = {}, const std::vector<std::string>& fetches = {}) const;
  /// The same within limits. Going past one is a `ValueError`, before the memory or the time is spent.
  NamedTensors run(const NamedTensors& feeds, const std::vector<std::string>& fetches, const RunLimits& limits) const;

 private:
  /// Where a name was defined: its place in the list of that kind.
  struct Place {
    enum class Kind : uint8_t { input, constant, parameter, step, output };

    Kind kind;
    size_t index;
    bool is_output = false;
  };
  class Run;
  friend Graph to(const Graph& graph, Device device);

  /// The values that come from shapes and constants alone, and that an attribute depends on.
  std::unordered_set<std::string> values_for_attrs() const;

  void require_unused(const std::string& name) const;
  /// `name`, or if that is an output's, the name of its value. An unknown one is a `ValueError` that starts with
  /// `user`.
  const std::string& value_name(const std::string& name, std::string_view user) const;

  std::vector<Input> inputs_;
  NamedTensors constants_;
  NamedTensors parameters_;
  std::vector<Step> steps_;
  std::vector<Output> outputs_;
  std::unordered_map<std::string, Place> places_;
  std::vector<Input> optional_inputs_;
  std::unordered_map<std::string, size_t> optional_places_;
  /// Set by `to`, with the values that stay on the host so that no step waits for its attributes.
  std::optional<Device> device_;
  std::unordered_set<std::string> host_values_;
};

/// A copy that runs on `device`, with parameters of its own there: `graph = to(graph, gpu)`. Feed it tensors on that
/// device. The arithmetic on shapes stays on the host.
[[nodiscard]] Graph to(const Graph& graph, Device device);

/// A listing, with a line for each input, constant, parameter, step and output.
std::ostream& operator<<(std::ostream& out, const Graph& graph);

/// The graph in Graphviz's DOT language.
std::string to_dot(const Graph& graph);

}  // namespace subgrad
