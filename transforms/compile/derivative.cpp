// To the tape, a call of a compiled function is one node. Its backward pass is captured together with the forward one,
// so the planner chooses what to keep between them and what to compute again.

#include <subgrad/autograd/autocast.hpp>
#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/engine/backward.hpp>
#include <subgrad/autograd/engine/node_metadata.hpp>
#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/autograd/engine/sweep.hpp>
#include <subgrad/autograd/engine/tape_order.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/transforms/checkpoint.hpp>
#include <subgrad/transforms/compile/plan.hpp>

#include <algorithm>

namespace subgrad::detail::plans {
namespace {

/// A tensor that is only a place on the tape, for a sweep to stop at.
Tensor place_of(const Edge& edge) {
  const CapturePause at_once;
  return attach(host_scalar(0, DType::float32), edge.source, edge.output);
}

/// For each result: whether a gradient can still flow from it to something outside the function.
std::vector<bool> find_tracked(const Tensors& results, const TapeOrder& tape, uint64_t boundary) {
  enum class State : uint8_t { inner, leads_out, spent };
  std::vector<State> states(tape.size());
  for (size_t position = tape.size(); position-- > 0;) {
    const Node& node = tape.node(position);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Node* const source = node.inputs[i].node();
      if (source == nullptr) continue;
      states[position] = std::max(states[position],
                                  source->sequence < boundary ? State::leads_out : states[tape.sources(position)[i]]);
    }
    if (node.spent) states[position] = State::spent;
  }
  std::vector<bool> tracked;
  for (const Tensor& y : results) {
    tracked.push_back(is_tracked(y) &&
                      (node_of(y)->sequence < boundary || states[tape.position_of(*node_of(y))] == State::leads_out));
  }
  return tracked;
}

std::vector<bool> find_feeders(const Tensors& results, const Tensors& tracked, uint64_t boundary) {
  std::multiset<std::pair<const Node*, uint32_t>> uses;
  const auto place = [](const Edge& edge) { return std::pair<const Node*, uint32_t>(edge.node(), edge.output); };
  for (const Tensor& y : tracked) uses.insert(place(Edge(y)));
  const TapeOrder tape = TapeOrder::behind(tracked, boundary);
  for (size_t position = 0; position < tape.size() && tracked.size() > 1; ++position) {
    for (const Edge& edge : tape.node(position).inputs) uses.insert(place(edge));
  }
  std::vector<bool> feeds;
  for (const Tensor& y : results) feeds.push_back(is_tracked(y) && uses.count(place(Edge(y))) > 1);
  return feeds;
}

std::vector<Edge> captured_behind(const Recorder& recorder, const Tensors& results) {
  std::vector<Edge> captured;
  std::set<std::pair<const Node*, uint32_t>> known;
  const auto note = [&](const Edge& edge) {
    if (edge.node() == nullptr || edge.node()->sequence >= recorder.boundary() ||
        !known.emplace(edge.node(), edge.output).second || recorder.outer_node(*edge.node()).input >= 0)
      return;
    captured.push_back(edge);
    captured.back().saved = {};
  };
  for (const Tensor& y : results) note(Edge(y));
  const TapeOrder tape = TapeOrder::behind(results, recorder.boundary());
  for (size_t position = 0; position < tape.size(); ++position) std::ranges::for_each(tape.node(position).inputs, note);
  return captured;
}

/// The gradients for `sources` and then for `captured`; undefined for one that is untracked or not reached.
Tensors sweep_to_edges(std::span<const Seed> seeds, Tensors sources, const std::vector<Edge>& captured,
                       SweepMode mode) {
  for (Tensor& x : sources) {
    if (!x.defined()) x = place_of(Edge(x));
  }
  for (const Edge& edge : captured) sources.push_back(place_of(edge));
  return sweep_to(seeds, sources, mode);
}

}  // namespace

std::optional<Derivative> capture_backward(Recorder& recorder, const Tensors& results,
                                           const std::optional<std::vector<bool>>& seeded) {
  Derivative derivative;
  derivative.is_tracked = find_tracked(results, TapeOrder::behind(results, recorder.boundary()), recorder.boundary());
  Tensors tracked;
  for (size_t i = 0; i < results.size(); ++i) {
    if (derivative.is_tracked[i]) tracked.push_back(results[i]);
    const Node* const node = is_tracked(results[i]) ? node_of(results[i]) : nullptr;
    if (node == nullptr || node->sequence < recorder.boundary()) continue;
    const NodeMetadata* const metadata = node->find_metadata();
    if (node->is_variable() || (metadata != nullptr && !metadata->keepers.empty()))
      recorder.findings.needs_eager = "it returns a variable that it has made, or a tensor that keeps its gradient";
  }
  if (tracked.empty()) return std::nullopt;
  derivative.feeds_another = find_feeders(results, tracked, recorder.boundary());
  derivative.captured = captured_behind(recorder, tracked);
  for (const Edge& edge : derivative.captured) {
    if (edge.node()->is_variable() && static_cast<const Variable*>(edge.node())->keeps_rows_apart())
      recorder.findings.needs_eager =
          "its result would give a whole gradient to a sparse embedding; call backward inside";
  }

  derivative.is_seeded = seeded && seeded->size() == results.size() ? *seeded : derivative.is_tracked;
  derivative.seeds.resize(results.size());
  try {
    std::vector<Seed> seeds;
    for (size_t i = 0; i < results.size(); ++i) {
      derivative.is_seeded[i] = derivative.is_seeded[i] && derivative.is_tracked[i];
      if (!derivative.is_seeded[i]) continue;
      const Tensor& y = results[i];
      std::tie(seeds.emplace_back(Seed{y, {}}).gradient, derivative.seeds[i]) =
          recorder.add_input(layout_of(y).is_channels_last() ? layout_of(y) : Layout(y.shape()), y.dtype(), y.device());
    }
    for (const Tensor& gradient : sweep_to_edges(seeds, recorder.stand_ins(), derivative.captured,
                                                 {.retain_graph = true, .boundary = recorder.boundary()}))
      derivative.gradients.push_back(recorder.add_result(gradient));
    derivative.is_planned = true;
  } catch (const Error&) {
    // The failure is not reported, since backward may never be called. If it is, it runs eagerly, and throws then.
    recorder.drop_backward();
    derivative.gradients.clear();
  }
  return derivative;
}

void find_saved(Derivative& derivative, const Executable& executable) {
  const Program& program = executable.program();
  std::vector<bool> is_there(program.buffers.size());
  for (size_t i = 0; i < is_there.size(); ++i)
    is_there[i] = program.buffers[i].role == Role::external || program.buffers[i].role == Role::input;
  for (const Step& step : executable.steps_of(Section::forward)) {
    step.each_operand([&](const Operand& x, bool /*is_output*/) {
      if (program.buffer_of(x).role == Role::result) is_there[x.buffer] = true;
    });
  }
  for (const Operand& seed : derivative.seeds) {
    if (seed.present()) is_there[seed.buffer] = false;
  }
  const auto note = [&](const Operand& x, bool /*is_output*/) {
    if (!x.present() || !is_there[x.buffer]) return;
    is_there[x.buffer] = false;
    derivative.saved.push_back(x);
  };
  for (const Step& step : executable.steps_of(Section::backward)) step.each_operand(note);
  for (const Operand& gradient : derivative.gradients) note(gradient, false);
}

class PlanNode final : public Node {
 public:
  PlanNode(std::shared_ptr<Plan> plan, RandomState draws) : Node("compile"), plan_(std::move(plan)), draws_(draws) {}

  void require_whole(size_t output, std::span<const Tensor> gradients) const override {
    if (!plan_->derivative->feeds_another[output]) return;  // NOLINT(bugprone-unchecked-optional-access): as below
    for (size_t other = 0; other < gradients.size(); ++other) {
      if (other == output || !gradients[other].defined()) continue;
      fail<AutogradError>("compile: the gradient of result ", output,
                          " is asked for, but the part that comes from result ", other,
                          " stays inside the plan; take it inside the function, or compile the two parts apart");
    }
  }

  void pull_back(Backward& b) override {
    const std::lock_guard lock(plan_->function_.turn->mutex);
    Derivative& derivative = *plan_->derivative;  // NOLINT(bugprone-unchecked-optional-access): it made this node
    std::vector<bool> arrived;
    bool has_more = false;
    for (size_t i = 0; i < outputs.size(); ++i) {
      arrived.push_back(b.has_grad(i));
      has_more = has_more || (arrived[i] && !derivative.is_seeded[i]);
    }
    if (arrived != derivative.is_seeded && Backward::may_fuse() && derivative.is_planned) derivative.wanted = arrived;
    // Zeros for a gradient that has not come could meet an infinite slope, so they are the last resort.
    const bool fits = arrived == derivative.is_seeded || (!has_more && has_effects());
    Tensors gradients = fits && Backward::may_fuse() && derivative.is_planned && !is_capturing()
                            ? replay(b, derivative)
                            : run_again(b, derivative);
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (b.wants(i)) b.give(i, std::move(gradients[i]));
    }
  }

 private:
  bool has_effects() const { return plan_->writes_ || changes_state(); }
  bool changes_state() const { return !plan_->findings.owners.empty() || !plan_->findings.gradients.empty(); }

  Tensors replay(const Backward& b, const Derivative& derivative) const {
    plan_->take_turn();
    const Executable::Run run(*plan_->executable);
    for (size_t i = 0; i < derivative.saved.size(); ++i) run.bind(derivative.saved[i], b.kept(i));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Operand& seed = derivative.seeds[i];
      if (seed.present()) run.bind(seed, dense_images(b.grad(i), seed.dtype, seed.layout.is_channels_last()));
    }
    run.run(Section::backward, draws_);
    Tensors gradients;
    for (const Operand& gradient : derivative.gradients) gradients.push_back(run.tensor(gradient));
    return gradients;
  }

  /// Calls the function eagerly, as `checkpoint` does, and sweeps that tape.
  Tensors run_again(const Backward& b, const Derivative& derivative) const {
    const auto refuse = [](const char* why) {
      fail<AutogradError>("compile: this gradient needs the function to run again eagerly, but ", why);
    };
    if (changes_state()) refuse("it calls backward or an optimizer itself");
    if (stamp_ != plan_->stamp()) refuse("a mode or a tensor that it captures has changed since the call");
    const auto versions = [&] {
      uint64_t sum = 0;
      for (const Plan::Extent& extent : plan_->captured_) sum += extent.storage->version();
      return sum;
    };
    const uint64_t before = versions();
    const bool creates_graph = grad_enabled();
    const GradMode recorded(true);
    // Each gets a node of its own, so that the sweep stops there even if one input was computed from another.
    Tensors given;
    for (size_t i = 0; i < inputs.size() - derivative.captured.size(); ++i)
      given.push_back(is_tracked(b.input(i)) ? moved_to(b.input(i).device(), b.input(i)) : b.input(i));
    if (std::ranges::count(plan_->is_written_, true) > 0) refuse("it writes to an input");
    const uint64_t boundary = Node::next_sequence();
    Tensors results;
    {
      const DefaultDevice device(device_);
      const Autocast autocast(autocast_);
      const ScopedValue<bool> again(recomputing, true);
      const RepeatedDraws draws(draws_);
      results = plan_->function_(given);
    }
    if (versions() != before) refuse("it writes in place, which it has now done twice; skip that if is_recomputing()");
    std::vector<Seed> seeds;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (b.has_grad(i)) seeds.push_back({results.at(i), b.grad(i)});
    }
    return sweep_to_edges(seeds, given, derivative.captured, {.create_graph = creates_graph, .boundary = boundary});
  }

  std::shared_ptr<Plan> plan_;
  RandomState draws_;
  uint64_t stamp_ = plan_->stamp();
  Device device_ = current_device;
  DType autocast_ = autocast_dtype();
};

void record_call(const std::shared_ptr<Plan>& plan, const Executable::Run& run, const Tensors& inputs,
                 RandomState draws, Tensors& results) {
  const Derivative& derivative = *plan->derivative;  // NOLINT(bugprone-unchecked-optional-access): the caller looked
  auto* const node = new PlanNode(plan, draws);
  const Ref<History> owner = Ref<History>::adopt(node);
  node->holds_values = true;
  for (const Tensor& x : inputs) node->inputs.emplace_back(x).saved = Saved(x);
  node->inputs.append(derivative.captured);
  for (const Operand& saved : derivative.saved) node->saved_extras.emplace_back(run.tensor(saved));
  for (size_t i = 0; i < results.size(); ++i) {
    node->outputs.push_back(results[i].defined() ? Spec(results[i]) : Spec());
    if (derivative.is_tracked[i]) results[i] = attach(std::move(results[i]), owner, i);
  }
}

}  // namespace subgrad::detail::plans
