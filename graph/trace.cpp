#include <subgrad/autograd/engine/node.hpp>
#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/core/trace_watch.hpp>
#include <subgrad/graph/execute.hpp>
#include <subgrad/graph/json.hpp>
#include <subgrad/graph/trace.hpp>
#include <subgrad/graph/tracer.hpp>

#include <algorithm>
#include <set>

namespace subgrad::detail {
namespace {

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw ValueError(text("trace: ", parts...));
}

[[noreturn]] void refuse_write(const std::string& name) {
  refuse("a write in place that involves ", json_string(name), " cannot be a step of a graph; compute a new tensor, ",
         "or if a module is updating its buffers, call eval() first");
}

/// A graph with only the placeholders.
Graph placeholders_for(const NamedTensors& inputs, const std::vector<FreeAxis>& free_axes) {
  std::unordered_map<std::string, std::vector<Dim>> dims;
  for (const auto& [name, example] : inputs) dims[name] = PartialShape(example.shape()).dims();
  std::unordered_map<std::string, int64_t> sizes;  // of the axes that have a name
  for (const FreeAxis& free : free_axes) {
    if (!inputs.contains(free.input))
      refuse("there is a free axis for ", json_string(free.input), ", which is not an input");
    const ErrorName name("trace");
    const Shape& shape = inputs[free.input].shape();
    const size_t axis = checked_axis(free.axis, shape);
    dims[free.input][axis] = free.name;
    if (!free.name.empty() && sizes.try_emplace(free.name, shape[axis]).first->second != shape[axis]) {
      fail<ShapeError>("the axis ", json_string(free.name), " has size ", shape[axis], " in the input ",
                       json_string(free.input), ", but ", sizes[free.name], " before it");
    }
  }
  Graph graph;
  for (const auto& [name, example] : inputs) graph.add_input(name, dims[name], example.dtype());
  return graph;
}

/// Whether the op would have been recorded, were it not for a `NoGrad` in the traced function.
bool is_cut_off(const OpCall& call, const Tensor& output) {
  const std::string_view op = call.name;
  if (output.requires_grad() || !is_floating(output.dtype()) || op == "detach" || op.ends_with("_like")) return false;
  return std::ranges::any_of(call.inputs, is_tracked);
}

/// Collects the steps of one call of a function, and refuses whatever they would not repeat.
class Trace final : Observer, TraceWatch {
 public:
  Trace(const NamedTensors& inputs, const TraceOptions& options) : has_free_axes_(!options.free_axes.empty()) {
    for (const auto& [name, example] : inputs) {
      // A copy, so that the example is a constant like any other if the function also captures it. It is tracked, so
      // that `grad` takes it and `NoGrad` shows.
      Tensor argument = copy_of(example, example.dtype());
      if (is_floating(argument.dtype())) argument = tracked_constant(argument);
      tracer_.bind(argument, tracer_.fresh_name(name));
      note_value(argument, name, /*varies=*/true);
      arguments_.push_back(std::move(argument));
    }
    for (const std::string& name : options.outputs) tracer_.fresh_name(name);
    for (const auto& [name, x] : options.names) given_names_.try_emplace(&body_of(x), tracer_.fresh_name(name));
  }

  /// Returns the names of the results.
  std::vector<std::string> call(const ListFunction& function) {
    const ScopedValue<TraceWatch*> watched(TraceWatch::active, this);
    const ScopedValue<int> outside_ops(op_depth, 0);
    const ScopedValue<const char*> unnamed(error_prefix, nullptr);
    const GradMode recorded(true);
    std::vector<std::string> names;
    for (const Tensor& result : function(arguments_)) {
      if (!result.defined()) refuse("result ", names.size(), " of the function is undefined");
      names.push_back(tracer_.name_for(result));
    }
    if (names.empty()) refuse("the function returned no tensor");
    // `assign_by_name` writes as an op does, unwatched.
    std::set<std::string> written;  // sorted, so that each run names the same one
    for (const auto& [storage, memory] : memories_) {
      if (storage->version() != memory.version) written.insert(memory.name);
    }
    if (!written.empty()) refuse_write(*written.begin());
    return names;
  }

  /// Adds all that `results` depend on.
  void add_to(Graph& graph, const std::vector<std::string>& results) && {
    const std::unordered_set<std::string> needed = keep_needed(steps_, {results.begin(), results.end()});
    for (const auto& [name, x] : captured_) {
      if (!needed.contains(name)) continue;
      if (is_variable(x)) {
        graph.add_parameter(name, x);
      } else {
        graph.add_constant(name, x);
      }
    }
    for (Step& step : steps_) graph.add_step(std::move(step));
  }

 private:
  /// A storage, by the first value that lay in it. The tracer keeps that alive.
  struct Memory {
    std::string name;
    uint32_t version;
  };

  static const Storage* storage_of(const Tensor& x) { return body_of(x).storage.get(); }

  void note_value(const Tensor& x, const std::string& name, bool varies) {
    memories_.try_emplace(storage_of(x), Memory{name, storage_of(x)->version()});
    if (varies) varying_.insert(name);
  }

  /// The name of the value that `x` is, or is a view of, if that can differ from one run to the next. Else null.
  const std::string* varying_name(const Tensor& x) const {
    const std::string* name = tracer_.find(x);
    if (const auto memory = memories_.find(storage_of(x)); name == nullptr && memory != memories_.end()) {
      name = &memory->second.name;
    }
    return name != nullptr && varying_.contains(*name) ? name : nullptr;
  }

  std::string capture(const Tensor& x) {
    if (const std::string* source = varying_name(x)) {
      refuse("a tensor was made from ", json_string(*source), " by something that is not an op, so no step repeats it");
    }
    const auto given = given_names_.find(&body_of(x));
    std::string name =
        given != given_names_.end() ? given->second : tracer_.fresh_name(is_variable(x) ? "parameter" : "constant");
    note_value(x, name, /*varies=*/false);
    captured_.add(name, x);
    return name;
  }

  void on_call(const OpCall& call) override {
    const Step& step = steps_.emplace_back(tracer_.step_for(call));
    has_free_axes_ = has_free_axes_ || step_op(step.op).sized_by_data;
    const bool varies =
        step_op(step.op).random ||
        std::ranges::any_of(names_read_by(step), [&](const std::string& name) { return varying_.contains(name); });
    const std::vector<std::string> names = step.outputs;
    for (size_t i = 0; i < names.size(); ++i) {
      const Tensor& output = call.outputs[i];
      note_value(output, names[i], varies);
      if (!is_cut_off(call, output)) continue;
      const std::string detached = tracer_.fresh_name("detach");
      steps_.push_back({"detach", {names[i]}, {detached}});
      tracer_.bind(output, detached);
      note_value(output, detached, varies);
    }
  }

  void on_read(const Tensor& x, const char* reader) override {
    if (const std::string* name = varying_name(x)) {
      refuse(json_string(*name), " is read by ", reader,
             ", but it depends on an input or a random draw, and the graph ",
             "would keep this value for every run; compute with ops, such as where and call_op");
    }
  }

  void on_write(const Tensor& target, const Tensor* source) override {
    if (const auto memory = memories_.find(storage_of(target)); memory != memories_.end())
      refuse_write(memory->second.name);
    if (const std::string* name = source != nullptr ? varying_name(*source) : nullptr) refuse_write(*name);
  }

  void on_sweep() override {
    refuse("backward, and transforms such as vjp and jacobian, cannot be steps of a graph; call grad in the function, ",
           "or differentiate the results of run");
  }

  void on_variable(const Tensor& values, const Tensor& leaf) override {
    if (tracer_.find(values) != nullptr || varying_name(values) != nullptr) on_call({"detach", {values}, {}, {leaf}});
  }

  void on_grad(const Tensor& y, const Tensor& x, const Tensor& grad_output, const Tensor& gradient) override {
    on_call({grad_step.data(), {y, x, grad_output}, {}, {gradient}});
  }

  bool has_free_axes() const override { return has_free_axes_; }

  bool has_free_axes_;
  Tracer tracer_{[this](const Tensor& x) { return capture(x); }};
  std::vector<Tensor> arguments_;
  std::unordered_map<const TensorBody*, std::string> given_names_;
  NamedTensors captured_;
  std::vector<Step> steps_;
  std::unordered_set<std::string> varying_;
  std::unordered_map<const Storage*, Memory> memories_;
};

}  // namespace

Graph trace_function(const ListFunction& function, const NamedTensors& inputs, const TraceOptions& options) {
  Graph graph = placeholders_for(inputs, options.free_axes);
  Trace trace(inputs, options);
  const std::vector<std::string> results = trace.call(function);
  if (!options.outputs.empty() && options.outputs.size() != results.size()) {
    refuse("there are ", options.outputs.size(), " names for outputs, but the function returned ", results.size());
  }
  std::move(trace).add_to(graph, results);
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string fallback = results.size() == 1 ? "output" : text("output_", i);
    graph.add_output(options.outputs.empty() ? graph.unused_name(fallback) : options.outputs[i], results[i]);
  }
  return graph;
}

}  // namespace subgrad::detail

std::vector<subgrad::Tensor> subgrad::call_op(std::string_view op, const std::vector<Tensor>& inputs,
                                              const Attrs& attrs, const NamedTensors& linked_attrs) {
  return detail::LinkedCall{detail::step_op(op), {linked_attrs.begin(), linked_attrs.end()}}.run(inputs, attrs);
}
