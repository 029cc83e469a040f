#include <subgrad/autograd/autocast.hpp>
#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/engine/backward.hpp>
#include <subgrad/autograd/engine/nan_check.hpp>
#include <subgrad/autograd/engine/node_metadata.hpp>
#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/autograd/engine/sweep.hpp>
#include <subgrad/autograd/engine/sweep_observer.hpp>
#include <subgrad/autograd/engine/sweep_watch.hpp>
#include <subgrad/autograd/engine/tape_order.hpp>
#include <subgrad/autograd/engine/variable.hpp>
#include <subgrad/autograd/engine/view_bases.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/trace_watch.hpp>

#include <algorithm>
#include <map>

namespace subgrad::detail {
namespace {

[[noreturn]] void fail_spent(const Node& node) {
  throw AutogradError(
      text("backward: the graph through ", node.name, " of shape ", node.outputs[0].shape,
           " was swept before, which freed it; pass retain_graph to the first sweep, or compute it again"));
}

void check_gradient(const Node& node, size_t input, const Tensor& gradient) {
  const Spec& spec = node.inputs[input].spec;
  if (gradient.dtype() == spec.dtype && gradient.shape() == spec.shape) return;
  throw AutogradError(text(node.name, ": the gradient of input ", input, " is ", gradient.dtype(), gradient.shape(),
                           ", but that input is ", spec.dtype, spec.shape));
}

std::vector<Node*> roots_of(std::span<const Seed> seeds) {
  std::vector<Node*> roots;
  roots.reserve(seeds.size());
  for (const Seed& seed : seeds) roots.push_back(node_of(seed.result));
  return roots;
}

/// Nothing older than the oldest of `inputs` can lead to one of them.
uint64_t oldest_sequence(std::span<const Tensor> inputs) {
  uint64_t oldest = UINT64_MAX;
  for (const Tensor& input : inputs) {
    if (input.requires_grad()) oldest = std::min(oldest, node_of(input)->sequence);
  }
  return oldest;
}

/// Changes with any write in place to one of `gradients`.
uint32_t writes_to(std::span<const Tensor> gradients) {
  uint32_t writes = 0;
  for (const Tensor& gradient : gradients) writes += gradient.defined() ? body_of(gradient).storage->version() : 0;
  return writes;
}

[[noreturn]] void fail_written(const Node& node) {
  throw AutogradError(
      text(node.name, ": its backward wrote in place to grad(), which other gradients may share; write to a clone"));
}

void restore_saved(Node& node) {
  NodeMetadata* const metadata = node.find_metadata();
  if (metadata == nullptr) return;
  const std::lock_guard lock(metadata->mutex);
  // A copy is called, since the call replaces the function.
  while (const std::function<void(Node&)> restore = metadata->restore) restore(node);
}

/// One pass over a tape, from its newest node to its oldest. It knows no ops.
class Sweep {
 public:
  Sweep(std::span<const Seed> seeds, SweepMode mode, uint64_t oldest)
      : seeds_(seeds),
        retain_(mode.retain_graph || mode.create_graph),
        boundary_(mode.boundary),
        mode_(mode.create_graph),
        tape_(roots_of(seeds), oldest) {
    states_.reserve(tape_.size());
    size_t slots = 0;
    for (size_t position = 0; position < tape_.size(); slots += tape_.node(position++).outputs.size()) {
      states_.push_back({slots});
    }
    gradients_.resize(slots);
  }

  void into_variables() {
    collects_ = true;
    for (size_t position = 0; position < tape_.size(); ++position) {
      states_[position].collects = tape_.node(position).is_variable();
    }
    run();
  }

  std::vector<Tensor> to(std::span<const Tensor> inputs) {
    for (const Tensor& input : inputs) {
      if (is_capturing() && input.requires_grad() && boundary_ == 0) Capture::active()->on_asked_for(*node_of(input));
      if (const size_t position = position_of(input); position != TapeOrder::none) states_[position].asked_for = true;
    }
    run();
    std::vector<Tensor> results;
    results.reserve(inputs.size());
    for (const Tensor& input : inputs) {
      const size_t position = position_of(input);
      if (position != TapeOrder::none && boundary_ == 0)
        tape_.node(position).require_whole(body_of(input).output, slots(position));
      const Tensor gradient = position != TapeOrder::none ? slot(position, body_of(input).output) : Tensor();
      results.push_back(gradient.defined() || boundary_ != 0 ? gradient
                                                             : filled(input.shape(), 0, input.dtype(), input.device()));
    }
    return results;
  }

 private:
  struct State {
    size_t first_slot;
    /// Edges along which a gradient has yet to come.
    uint32_t awaited = 0;
    bool is_root = false;
    bool collects = false;
    bool asked_for = false;
    /// Set for a view whose gradient an observer needs.
    bool observed = false;
    /// Whether it leads to a node that collects or is asked for, so that its rule must run.
    bool runs = false;

    bool wanted() const { return collects || asked_for || runs; }
  };

  size_t position_of(const Tensor& x) const {
    return x.requires_grad() ? tape_.position_of(*node_of(x)) : TapeOrder::none;
  }
  Tensor& slot(size_t position, size_t output) { return gradients_[states_[position].first_slot + output]; }
  std::span<Tensor> slots(size_t position) { return {&slot(position, 0), tape_.node(position).outputs.size()}; }
  bool is_wanted(size_t source) const { return source != TapeOrder::none && states_[source].wanted(); }

  void run() {
    if (TraceWatch* const watch = TraceWatch::active) watch->on_sweep();
    plan();
    tell_observers([](SweepObserver& observer) { observer.on_sweep_start(); });
    for (const Seed& seed : seeds_) {
      const size_t position = position_of(seed.result);
      if (!is_wanted(position)) continue;
      check_nan(seed.gradient, "the grad_output given for", position);
      deliver(nullptr, position, body_of(seed.result).output, seed.gradient);
    }
    for (size_t position = 0; position < tape_.size(); ++position) {
      if (states_[position].runs) run_observed([&] { run_rule(position); }, [&] { return work_of(position); });
    }
    tell_observers([](SweepObserver& observer) { observer.on_sweep_end(); });
    if (Capture* const capture = Capture::active()) capture->rule = nullptr;
    // They may ask for more, so no iterator into the list would last.
    for (size_t next = 0; next != calls_after_.size();) std::exchange(calls_after_[next++], nullptr)();
  }

  template <class Tell>
  void tell_observers(const Tell& tell) const {
    for (SweepObserver* observer = observers_.previous(); observer != nullptr; observer = observer->outer())
      tell(*observer);
  }

  void check_nan(const Tensor& gradient, const char* event, size_t position) const {
    if (checks_nans_.previous() && holds_nan(gradient))
      fail_nan_in_sweep(event, tape_.node(position), roots_of(seeds_));
  }

  /// Finds the rules to run, and refuses a freed graph before any gradient has moved.
  void plan() {
    for (size_t position = tape_.size(); position-- > 0;) {
      for (const size_t source : tape_.sources(position)) {
        if (!is_wanted(source) || tape_.node(position).sequence < boundary_) continue;
        states_[position].runs = true;
        ++states_[source].awaited;
      }
      const Node& node = tape_.node(position);
      if (states_[position].runs && node.holds_values && node.spent) fail_spent(node);
      tell_observers([&](const SweepObserver& observer) { mark_observed_views(observer, position); });
    }
    for (const Seed& seed : seeds_) {
      const size_t position = position_of(seed.result);
      if (!is_wanted(position)) continue;
      ++states_[position].awaited;
      states_[position].is_root = true;
      if (states_[position].runs && tape_.node(position).spent) fail_spent(tape_.node(position));
    }
  }

  void mark_observed_views(const SweepObserver& observer, size_t position) {
    const Node& node = tape_.node(position);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const size_t source = tape_.sources(position)[i];
      if (is_wanted(source) && tape_.node(source).is_view() &&
          observer.needs_edge(node, tape_.node(source), node.inputs[i].output))
        states_[source].observed = true;
    }
  }

  void deliver(const Node* from, size_t position, size_t output, Tensor gradient) {
    const bool is_last = --states_[position].awaited == 0;
    if (gradient.defined()) {
      const Node& node = tape_.node(position);
      if (gradient.device() != node.outputs[output].device) gradient = moved_to(node.outputs[output].device, gradient);
      tell_observers([&](SweepObserver& observer) { observer.on_gradient(from, node, output, gradient, nullptr); });
      // A sum that takes no further term would be rounded at once, so it need not be widened.
      Tensor& total = slot(position, output);
      is_last&& region_terms_.empty() ? add_gradient(total, std::move(gradient))
                                      : accumulate(total, std::move(gradient));
    }
    if (is_last) complete(position);
  }

  /// The views on the way to the base are older than the giver and have yet to run, so the base is not complete.
  void deliver_region(size_t giver, RegionOf region_of, Tensor values) {
    check_nan(values, "the derivative of", giver);
    const ViewBases::Base base = bases_.of_input(giver, [&](size_t view) {
      return states_[view].asked_for || states_[view].observed || tape_.node(view).find_metadata() != nullptr;
    });
    Region region = region_of(base.region.layout);
    region.offset += base.region.offset;
    const Node& node = tape_.node(base.position);
    const Spec& whole = node.outputs[base.output];
    if (values.device() != whole.device) values = moved_to(whole.device, values);
    tell_observers(
        [&](SweepObserver& observer) { observer.on_gradient(base.reader, node, base.output, values, &region); });
    Tensor& total = slot(base.position, base.output);
    if (grad_enabled()) return region_terms_[&total].add(std::move(region), std::move(values));
    // A hook expects the whole gradient.
    const bool may_stay_rows = states_[base.position].collects && node.find_metadata() == nullptr;
    if (may_stay_rows && static_cast<Variable&>(tape_.node(base.position)).collect_rows(region, values)) return;
    accumulate(total, whole, region, values);
  }

  void finish_sum(size_t position, size_t output) {
    const Spec& spec = tape_.node(position).outputs[output];
    Tensor& total = slot(position, output);
    if (!region_terms_.empty()) {
      if (auto terms = region_terms_.extract(&total)) accumulate(total, std::move(terms.mapped()).sum(spec));
    }
    if (total.defined() && total.dtype() != spec.dtype) total = converted(std::move(total), spec.dtype);
    check_nan(total, "adding up the infinite gradients of", position);
  }

  /// A variable collects as soon as its last gradient is in, which keeps few of them in memory at once.
  void complete(size_t position) {
    Node& node = tape_.node(position);
    for (size_t output = 0; output < node.outputs.size(); ++output) finish_sum(position, output);
    const bool has_metadata = node.find_metadata() != nullptr && node.sequence >= boundary_;
    if (has_metadata) {
      if (node.outputs.size() > 1) {
        for (const size_t output : watched_outputs(node)) node.require_whole(output, slots(position));
      }
      run_hooks(node, Hook::Moment::complete, slots(position));
      for (const Tensor& gradient : slots(position)) check_nan(gradient, "a hook on", position);
      if (collects_) collect_kept(node, slots(position));
    }
    if (!states_[position].collects || !slot(position, 0).defined()) return;
    auto& variable = static_cast<Variable&>(node);
    variable.collect(std::move(slot(position, 0)));
    if (has_metadata) {
      Tensor collected = variable.gradient();
      run_hooks(node, Hook::Moment::collected, {&collected, 1});
    }
  }

  Work work_of(size_t position) const {
    const Node& node = tape_.node(position);
    const auto bytes_of = [](const Spec& spec) { return numel(spec.shape) * item_size(spec.dtype); };
    int64_t bytes = node.saved_result ? bytes_of(node.outputs[0]) : 0;
    for (const Spec& output : node.outputs) bytes += bytes_of(output);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Edge& edge = node.inputs[i];
      bytes += bytes_of(edge.spec) *
               ((is_wanted(tape_.sources(position)[i]) ? 1 : 0) + (edge.saved.value.defined() ? 1 : 0));
    }
    return {node.name, &node, node.outputs[0].device, node.is_view() ? 0 : bytes};
  }

  void run_rule(size_t position) {
    Node& node = tape_.node(position);
    const State& state = states_[position];
    const std::span<Tensor> upstream = slots(position);
    const std::span<const size_t> sources = tape_.sources(position);
    SmallVector<Backward::Input, 5> inputs;
    for (const size_t source : sources) inputs.emplace_back().wanted = is_wanted(source);

    const bool reached = std::ranges::any_of(upstream, &Tensor::defined);
    if (reached) restore_saved(node);
    // Claimed first, so that of two threads that sweep the same node, one gets an error and neither reads freed values.
    const bool spends = !retain_ && (node.holds_values || state.is_root);
    if (spends && node.spent.exchange(true) && node.holds_values) fail_spent(node);
    if (reached) {
      const ScopedValue<ScopePath*> scope(current_scope, node.scope.get());
      const DefaultDevice device(node.outputs[0].device);
      // A rule may overwrite a gradient that only the sweep holds, so one that the caller will get needs a second
      // handle.
      const std::vector<Tensor> held(upstream.begin(), state.asked_for ? upstream.end() : upstream.begin());
      const auto take_region = [&](RegionOf region, Tensor values) {
        deliver_region(position, region, std::move(values));
      };
      Backward backward(node, upstream, inputs, take_region);
      const uint32_t writes = writes_to(upstream);
      if (Capture* const capture = Capture::active()) capture->rule = node.name;
      node.pull_back(backward);
      if (writes_to(upstream) != writes) fail_written(node);
    }
    if (spends && node.holds_values) node.drop_saved();
    if (!state.asked_for) std::ranges::fill(upstream, Tensor());

    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].wanted) continue;
      if (inputs[i].gradient.defined()) check_gradient(node, i, inputs[i].gradient);
      check_nan(inputs[i].gradient, "the derivative of", position);
      deliver(&node, sources[i], node.inputs[i].output, std::move(inputs[i].gradient));
    }
  }

  std::span<const Seed> seeds_;
  bool retain_;
  uint64_t boundary_;
  bool collects_ = false;
  GradMode mode_;
  /// A rule computes in the dtypes that its op was given.
  ScopedValue<DType> autocast_{autocast_target, DType::float32};
  ScopedValue<bool> checks_nans_{checks_nans, false};
  std::vector<std::function<void()>> calls_after_;
  ScopedValue<std::vector<std::function<void()>>*> innermost_{calls_after_sweep, &calls_after_};
  ScopedValue<SweepObserver*> observers_{SweepObserver::innermost, nullptr};
  TapeOrder tape_;
  std::vector<State> states_;
  std::vector<Tensor> gradients_;  // one for each output of each node
  ViewBases bases_{tape_};
  /// By slot. Empty unless a graph is being built.
  std::map<const Tensor*, RegionTerms> region_terms_;
};

}  // namespace

void sweep_into_variables(std::span<const Seed> seeds, SweepMode mode) { Sweep(seeds, mode, 0).into_variables(); }

std::vector<Tensor> sweep_to(std::span<const Seed> seeds, std::span<const Tensor> inputs, SweepMode mode) {
  if (SweepWatch* const watch = SweepWatch::find()) return watch->sweep(seeds, inputs, mode);
  return Sweep(seeds, mode, oldest_sequence(inputs)).to(inputs);
}

std::vector<Tensor> handed_over(std::vector<Tensor> gradients, bool create_graph) {
  for (Tensor& gradient : gradients) {
    if (!create_graph) {
      // The sweep may hand on a broadcast view, or grad_output itself.
      if (!is_exclusive(gradient) && SweepWatch::find() == nullptr) gradient = copy_of(gradient, gradient.dtype());
    } else if (!gradient.requires_grad()) {
      gradient = tracked_constant(gradient);
    }
  }
  return gradients;
}

}  // namespace subgrad::detail
