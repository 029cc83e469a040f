#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/control_steps.hpp>
#include <subgrad/graph/execute.hpp>
#include <subgrad/graph/graph.hpp>
#include <subgrad/graph/json.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>

#include <algorithm>
#include <queue>

namespace subgrad {

using namespace detail;

namespace {

/// Checks feeds against their placeholders, and against one another where axes have the same name.
class FeedCheck {
 public:
  void check(const Graph::Input& input, const Tensor& feed) {
    if (feed.dtype() != input.dtype) {
      fail<DTypeError>("run: the input ", json_string(input.name), " takes ", input.dtype, ", but was fed ",
                       feed.dtype());
    }
    if (!input.shape.fits(feed.shape())) {
      fail<ShapeError>("run: the input ", json_string(input.name), " takes shape ", input.shape, ", but was fed ",
                       feed.shape());
    }
    const std::vector<Dim>& dims = input.shape.dims();
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis].name.empty()) continue;
      const int64_t size = feed.shape()[axis];
      const Sighting& first = sizes_.try_emplace(dims[axis].name, Sighting{size, &input}).first->second;
      if (first.size != size) {
        fail<ShapeError>("run: the axis ", json_string(dims[axis].name), " has size ", size, " in the input ",
                         json_string(input.name), ", but ", first.size, " in ", json_string(first.input->name));
      }
    }
  }

 private:
  struct Sighting {
    int64_t size;
    const Graph::Input* input;
  };

  std::unordered_map<std::string, Sighting> sizes_;
};

/// Throws `error` again as the first of `Kinds` that it is, with `place` after its message.
template <class... Kinds>
[[noreturn]] void throw_with_place(const Error& error, const std::string& place) {
  const std::string message = error.what() + place;
  ((dynamic_cast<const Kinds*>(&error) != nullptr ? throw Kinds(message) : void()), ...);
  throw Error(message);
}

}  // namespace

/// One call of `run`. It works back from the fetches to plan, so its time depends only on the steps that they need.
class Graph::Run {
 public:
  Run(const Graph& graph, const std::vector<std::string>& fetches)
      : graph_(graph), fetches_(fetches), is_scheduled_(graph.steps_.size()) {
    std::vector<std::string> pending;
    pending.reserve(fetches.size());
    for (const std::string& name : fetches) pending.push_back(graph.value_name(name, "run"));
    std::vector<bool> planned(graph.steps_.size());
    while (!pending.empty()) {
      const std::string name = std::move(pending.back());
      pending.pop_back();
      ++needs_[name].reads_left;
      const Place& place = graph.places_.at(name);
      if (place.kind != Place::Kind::step || planned[place.index]) continue;
      planned[place.index] = true;
      const Step& step = graph.steps_[place.index];
      for (std::string& source : names_read_by(step)) pending.push_back(std::move(source));
      if (step.op == grad_step) differentiates_ = needs_[step.inputs[1]].tracked = true;
    }
  }

  NamedTensors compute(const NamedTensors& feeds) && {
    check_feeds(feeds);
    {
      const DefaultDevice device(device_for(feeds));
      const GradMode mode(grad_enabled() || differentiates_);
      for (const NamedTensors* sources : {&feeds, &graph_.constants_, &graph_.parameters_}) {
        for (const auto& [name, value] : *sources) {
          if (!needs_.contains(name) || values_.contains(name)) continue;
          values_[name] = value;
          settle(name);
        }
      }
      for (const std::string& name : fetches_) schedule(graph_.value_name(name, "run"));
      while (!scheduled_.empty()) {
        const size_t index = scheduled_.top();
        if (waits_for_branch(index)) continue;
        scheduled_.pop();
        run(index);
      }
    }
    NamedTensors results;
    for (const std::string& name : fetches_) {
      const Tensor value = on_device(graph_.value_name(name, "run"));
      results.set(name, value.requires_grad() && !grad_enabled() ? detach(value) : value);
    }
    return results;
  }

 private:
  struct Need {
    /// A fetch counts as a read that never comes.
    size_t reads_left = 0;
    /// Whether a `grad` step differentiates for it.
    bool tracked = false;
  };

  const Input& input_named(const std::string& name) const {
    const auto place = graph_.places_.find(name);
    const bool is_defined = place != graph_.places_.end();
    if (is_defined && place->second.kind == Place::Kind::input) return graph_.inputs_[place->second.index];
    if (const auto optional = graph_.optional_places_.find(name); optional != graph_.optional_places_.end())
      return graph_.optional_inputs_[optional->second];
    Names known;
    for (const Input& input : graph_.inputs_) known.emplace_back(input.name);
    for (const Input& input : graph_.optional_inputs_) known.emplace_back(input.name);
    fail<ValueError>("run: the graph has no input named ", json_string(name),
                     known.empty() ? ", nor any other" : "; the nearest is " + json_string(nearest_word(name, known)),
                     is_defined ? ". The value of that name cannot be fed" : "");
  }

  void check_feeds(const NamedTensors& feeds) const {
    FeedCheck fit;
    for (const auto& [name, feed] : feeds) fit.check(input_named(name), feed);
    std::string missing;
    for (const Input& input : graph_.inputs_) {
      if (!needs_.contains(input.name) || feeds.contains(input.name)) continue;
      append_item(missing, text(json_string(input.name), " (", input.dtype, input.shape, ")"));
    }
    if (!missing.empty()) fail<ValueError>("run: nothing was fed for ", missing);
  }

  /// Schedules the steps that a value needs, short of the branches of an `if`. False if there are no new ones.
  bool schedule(const std::string& value) {
    const size_t before = scheduled_.size();
    for (std::vector<const std::string*> pending{&value}; !pending.empty();) {
      const Place& place = graph_.places_.at(*pending.back());
      pending.pop_back();
      if (place.kind != Place::Kind::step || is_scheduled_[place.index]) continue;
      is_scheduled_[place.index] = true;
      scheduled_.push(place.index);
      const Step& step = graph_.steps_[place.index];
      for (const std::string& name : std::span(step.inputs).first(step.op == if_step ? 1 : step.inputs.size())) {
        if (!name.empty()) pending.push_back(&name);
      }
      for (const LinkedAttr& attr : step.linked_attrs) pending.push_back(&attr.from);
    }
    return scheduled_.size() > before;
  }

  /// The value that an `if` gives. Its condition is read once, since that may wait for a device.
  const std::string& branch_of(size_t index) {
    const Step& step = graph_.steps_[index];
    size_t& input = branches_[index];
    if (input == 0) with_place(index, [&] { input = chosen_input(values_.at(step.inputs[0])); });
    return step.inputs[input];
  }

  bool waits_for_branch(size_t index) { return graph_.steps_[index].op == if_step && schedule(branch_of(index)); }

  /// Drops a new value that nothing reads, and tracks one that a `grad` step needs.
  void settle(const std::string& name) {
    const auto need = needs_.find(name);
    if (need == needs_.end()) {
      values_.erase(name);
    } else if (need->second.tracked) {
      // A node of its own, so that its gradient leaves out the uses of the same tensor under other names.
      Tensor& value = values_.at(name);
      if (is_floating(value.dtype())) value = value.requires_grad() ? contiguous(value) : variable(value);
    }
  }

  /// Where the steps without inputs run.
  Device device_for(const NamedTensors& feeds) const {
    if (graph_.device_) return *graph_.device_;
    for (const NamedTensors* sources : {&feeds, &graph_.parameters_, &graph_.constants_}) {
      for (const auto& [name, value] : *sources) {
        if (!value.device().is_cpu()) return value.device();
      }
    }
    // A scalar on the host mixes with any device, so it does not tell.
    const bool is_fed_on_host = std::ranges::any_of(feeds, [](const auto& feed) { return feed.second.rank() > 0; });
    return is_fed_on_host ? Device() : current_device;
  }

  /// A value, sent to the graph's device if it was kept on the host.
  Tensor on_device(const std::string& name) const {
    return graph_.host_values_.contains(name) ? to(values_.at(name), *graph_.device_) : values_.at(name);
  }

  /// Runs a step of a graph that has values both on the host and on a device.
  void run_in_place(const Step& step) {
    const bool on_host = graph_.host_values_.contains(step.outputs[0]);
    if (on_host && step.op == shape_step) {
      const DefaultDevice host{Device()};
      Values stand_in{{step.inputs[0], broadcast_to(host_scalar(0, DType::uint8), values_.at(step.inputs[0]).shape())}};
      run_step(step, stand_in);
      values_[step.outputs[0]] = stand_in.at(step.outputs[0]);
      return;
    }
    Values own;
    for (const LinkedAttr& attr : step.linked_attrs) own[attr.from] = values_.at(attr.from);
    for (const std::string& name : step.inputs) {
      if (!name.empty()) own[name] = on_host ? values_.at(name) : on_device(name);
    }
    const DefaultDevice device(on_host ? Device() : *graph_.device_);
    run_step(step, own);
    for (const std::string& name : step.outputs) values_[name] = std::move(own.at(name));
  }

  void with_place(size_t index, FunctionRef<void()> work) const {
    try {
      work();
    } catch (const Error& error) {
      throw_with_place<ShapeError, AxisError, DTypeError, LimitError, ValueError, AutogradError, DeviceError>(
          error,
          text(" (in step ", index, ", which computes ", json_string(graph_.steps_[index].outputs.front()), ")"));
    }
  }

  void run(size_t index) {
    const Step& step = graph_.steps_[index];
    if (step.op == if_step) {
      const std::string& branch = branch_of(index);
      values_[step.outputs[0]] = graph_.host_values_.contains(step.outputs[0]) ? values_.at(branch) : on_device(branch);
    } else {
      with_place(index, [&] { graph_.host_values_.empty() ? run_step(step, values_) : run_in_place(step); });
    }
    // A trace records `to` as a copy.
    if (step.op == "clone" && !graph_.host_values_.contains(step.outputs[0]))
      values_[step.outputs[0]] = to(values_.at(step.outputs[0]), current_device);
    for (const std::string& name : step.outputs) settle(name);
    for (const std::string& name : names_read_by(step)) {
      if (--needs_.at(name).reads_left == 0) values_.erase(name);
    }
  }

  const Graph& graph_;
  const std::vector<std::string>& fetches_;
  std::unordered_map<std::string, Need> needs_;
  /// The earliest step runs first, so those of a branch get ahead of the `if` that waits for them.
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> scheduled_;
  std::vector<bool> is_scheduled_;
  /// By step, the input that an `if` has chosen.
  std::unordered_map<size_t, size_t> branches_;
  bool differentiates_ = false;
  Values values_;
};

NamedTensors Graph::run(const NamedTensors& feeds, const std::vector<std::string>& fetches) const {
  if (!fetches.empty()) return Run(*this, fetches).compute(feeds);
  if (outputs_.empty()) fail<ValueError>("run: the graph has no outputs; add one, or name what to fetch");
  std::vector<std::string> names;
  names.reserve(outputs_.size());
  for (const Output& output : outputs_) names.push_back(output.name);
  return Run(*this, names).compute(feeds);
}

NamedTensors Graph::run(const NamedTensors& feeds, const std::vector<std::string>& fetches,
                        const RunLimits& limits) const {
  const Budget budget({{limits.elements, "elements", "RunLimits::elements", "--max-elements"},
                       {limits.run_bytes, "bytes", "RunLimits::run_bytes", "--max-run-bytes"},
                       {limits.work, "units", "RunLimits::work", "--max-work"}});
  return run(feeds, fetches);
}

}  // namespace subgrad
