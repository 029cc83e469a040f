// The gradients of a recording are taken from the edges of the tape. One that enters the recorded steps, from a seed or
// from an op that is not among them, is a grad_output, and one that leaves them for an input is expected. So a case
// holds what it states wherever it is cut.

#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/engine/node_metadata.hpp>
#include <subgrad/autograd/engine/sweep_observer.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/check/cases/recorded_steps.hpp>
#include <subgrad/check/cases/write_case.hpp>
#include <subgrad/check/recorder.hpp>
#include <subgrad/core/base/version.hpp>
#include <subgrad/core/generator.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

using Renames = std::map<std::string, std::string>;

/// Gradients by name, added up as a sweep does it.
class GradientSums {
 public:
  void add(const std::string& name, const Spec& whole, const Tensor& gradient, const Region* region) {
    const NoGrad unrecorded;
    Sum& sum = sums_[name];
    sum.dtype = whole.dtype;
    region != nullptr ? accumulate(sum.total, whole, *region, gradient)
                      : accumulate(sum.total, copy_of(gradient, whole.dtype));
  }

  bool empty() const { return sums_.empty(); }

  TensorsByName totals() const {
    TensorsByName all;
    for (const auto& [name, sum] : sums_) all[name] = dense(sum.total, sum.dtype);
    return all;
  }

 private:
  struct Sum {
    Tensor total;
    DType dtype = {};
  };
  std::map<std::string, Sum> sums_;
};

struct BackwardPass {
  /// How many steps had run.
  size_t steps_before = 0;
  GradientSums grad_outputs = {};
  GradientSums gradients = {};
  bool has_ended = false;
};

bool may_replace_gradient(const Node& node) {
  const NodeMetadata* metadata = node.find_metadata();
  if (metadata == nullptr) return false;
  const std::lock_guard lock(metadata->hooks->mutex);
  return std::ranges::any_of(metadata->hooks->entries,
                             [](const auto& hook) { return hook->moment == Hook::Moment::complete; });
}

void rename(HeldCase& test, const Renames& renames) {
  const auto apply = [&](std::string& name) {
    if (const auto found = renames.find(name); found != renames.end()) name = found->second;
  };
  for (Step& step : test.steps) {
    std::ranges::for_each(step.inputs, apply);
    std::ranges::for_each(step.outputs, apply);
    for (LinkedAttr& attr : step.linked_attrs) apply(attr.from);
  }
  for (TensorsByName* tensors : {&test.inputs, &test.expected, &test.grad_outputs, &test.expected_grads}) {
    for (const auto& [old_name, x] : std::exchange(*tensors, {})) {
      std::string name = old_name;
      apply(name);
      (*tensors)[name] = x;
    }
  }
}

}  // namespace

class CaseRecorder::Watcher final : Observer, SweepObserver {
 public:
  explicit Watcher(std::string name) : name_(std::move(name)) {}

  void label(const Tensor& x, std::string_view name) {
    if (name.empty() || !x.defined()) fail<ValueError>("CaseRecorder::name: it needs a defined tensor and a name");
    labels_.emplace_back(x, forward_.fresh_name(name));
  }

  const std::set<std::string>& cuts() const { return forward_.cuts; }

  std::vector<HeldCase> cases() const {
    Renames renames;
    for (const auto& [x, label] : labels_) {
      if (const std::string* name = forward_.first_name(x)) renames[*name] = label;
    }
    std::vector<BackwardPass> passes = passes_;
    std::erase_if(passes, [](const BackwardPass& pass) {
      return pass.has_ended ? pass.gradients.empty() : pass.grad_outputs.empty();
    });
    if (passes.empty()) passes.push_back({.has_ended = true});
    passes.back().steps_before = forward_.steps().size();

    std::vector<HeldCase> cases;
    for (size_t i = 0; i < passes.size(); ++i) {
      HeldCase test = case_for(passes[i], i > 0 ? passes[i - 1].steps_before : 0, renames);
      if (test.expected.empty() && test.expected_grads.empty() && test.error.empty()) continue;
      test.name = passes.size() > 1 ? text(name_, ", backward ", i + 1) : name_;
      rename(test, renames);
      cases.push_back(std::move(test));
    }
    return cases;
  }

 private:
  struct Result {
    std::string name;
    size_t call;
  };

  /// Gives the stream's answers, and remembers the last.
  struct NotedDraw {
    RandomState* last;
    const RandomSource* outer;

    RandomState operator()(int64_t blocks) const {
      const ScopedValue<const RandomSource*> passed_on(random_source, outer);
      return *last = reserve_random_blocks(blocks);
    }
  };

  void on_call(const OpCall& call) override {
    if (calls_after_sweep != enclosing_sweep_) return;  // a rule or a hook is running
    const std::optional<Step> step = forward_.add(call, last_draw_);
    if (!step) return;
    std::map<TapePlace, std::string> read;
    for (size_t i = 0; i < step->inputs.size(); ++i) {
      const Tensor& x = call.inputs[i];
      if (is_tracked(x)) read.try_emplace(tape_place(x), step->inputs[i]);
    }
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      const Tensor& y = call.outputs[i];
      if (!y.requires_grad() || read.contains(tape_place(y))) continue;
      claim_nodes(*node_of(y), read);
      results_.try_emplace(tape_place(y), Result{step->outputs[i], reads_.size()});
    }
    reads_.push_back(std::move(read));
  }

  /// A composed op has several nodes between its results and what it read.
  void claim_nodes(const Node& last, const std::map<TapePlace, std::string>& read) {
    for (std::vector<const Node*> pending{&last}; !pending.empty();) {
      const Node& node = *pending.back();
      pending.pop_back();
      if (!calls_.try_emplace(node.sequence, reads_.size()).second) continue;
      for (const Edge& edge : node.inputs) {
        if (edge.source && !read.contains({edge.node()->sequence, edge.output})) pending.push_back(edge.node());
      }
    }
  }

  void on_sweep_start() override { passes_.push_back({forward_.steps().size()}); }
  void on_sweep_end() override { passes_.back().has_ended = true; }

  /// What the gradient on one edge of the tape is to the case. Either name may be empty.
  struct Roles {
    /// The input whose expected gradient it is part of.
    std::string input;
    /// The result whose `grad_output` it is part of, since replay would not bring it there.
    std::string result;
  };

  Roles roles_of(const Node* from, const TapePlace& place) const {
    const auto call = from != nullptr ? calls_.find(from->sequence) : calls_.end();
    const bool is_from_step = call != calls_.end();
    const std::string read_as =
        is_from_step && reads_[call->second].contains(place) ? reads_[call->second].at(place) : "";
    Roles roles{forward_.is_tracked_input(read_as) ? read_as : "", ""};
    const auto result = results_.find(place);
    if (result == results_.end()) return roles;
    const bool replay_carries_it =
        is_from_step && (read_as == result->second.name || call->second == result->second.call);
    if (!replay_carries_it) roles.result = result->second.name;
    return roles;
  }

  bool needs_edge(const Node& from, const Node& to, size_t output) const override {
    const Roles roles = roles_of(&from, {to.sequence, output});
    return !roles.input.empty() || !roles.result.empty();
  }

  void on_gradient(const Node* from, const Node& to, size_t output, const Tensor& gradient,
                   const Region* region) override {
    const TapePlace place{to.sequence, output};
    if (results_.contains(place) && may_replace_gradient(to)) {
      forward_.cuts.insert(text("A hook on a result of ", json_string(to.name),
                                " is left out; if it changed the gradient, replay will differ."));
    }
    const Roles roles = roles_of(from, place);
    if (!roles.input.empty()) passes_.back().gradients.add(roles.input, to.outputs[output], gradient, region);
    if (!roles.result.empty()) passes_.back().grad_outputs.add(roles.result, to.outputs[output], gradient, region);
  }

  /// The steps from `first` up to the pass, and the earlier ones that they or the pass need.
  HeldCase case_for(const BackwardPass& pass, size_t first, const Renames& renames) const {
    HeldCase test{.grad_outputs = pass.grad_outputs.totals(), .expected_grads = pass.gradients.totals()};
    std::set<std::string> needed;
    for (const auto& [name, gradient] : test.grad_outputs) needed.insert(name);
    for (size_t i = pass.steps_before; i-- > 0;) {
      const Step& step = forward_.steps()[i];
      if (i < first &&
          std::ranges::none_of(step.outputs, [&](const std::string& name) { return needed.contains(name); }))
        continue;
      for (const std::string& name : names_read_by(step)) needed.insert(name);
      test.steps.push_back(step);
    }
    std::ranges::reverse(test.steps);

    const std::set<std::string> finals = final_results(test.steps);
    needed.insert(finals.begin(), finals.end());
    for (const std::string& name : needed) {
      if (const auto input = forward_.inputs().find(name); input != forward_.inputs().end()) test.inputs.insert(*input);
      const bool is_expected = finals.contains(name) || test.grad_outputs.contains(name) || renames.contains(name);
      if (const Tensor value = forward_.result(name); is_expected && value.defined()) test.expected[name] = value;
    }
    if (!pass.has_ended) finish_backward(test);
    return test;
  }

  void finish_backward(HeldCase& test) const {
    for (const auto& [name, value] : test.inputs) {
      if (forward_.is_tracked_input(name)) test.expected_grads[name] = {};
    }
    constexpr int64_t any = std::numeric_limits<int64_t>::max();
    expect(test, evaluate(test, {any, any, any}));
    test.note = "Its backward pass threw, so what it expects is from a second run of the steps.";
  }

  std::string name_;
  RecordedSteps forward_;
  std::vector<std::pair<Tensor, std::string>> labels_;
  std::vector<std::map<TapePlace, std::string>> reads_;  // by call: the names of its tracked inputs
  std::unordered_map<uint64_t, size_t> calls_;           // by the sequence of each node that the call made
  std::map<TapePlace, Result> results_;
  std::vector<BackwardPass> passes_;
  const void* enclosing_sweep_ = calls_after_sweep;
  RandomState last_draw_;
  NotedDraw noted_draw_{&last_draw_, random_source};
  RandomSource source_{noted_draw_};
  ScopedValue<const RandomSource*> draws_{random_source, &source_};
};

CaseRecorder::CaseRecorder(std::string name) : watcher_(std::make_unique<Watcher>(std::move(name))) {}

CaseRecorder::~CaseRecorder() = default;

void CaseRecorder::name(const Tensor& x, std::string_view name) { watcher_->label(x, name); }

void CaseRecorder::name(const NamedTensors& tensors) {
  for (const auto& [label, x] : tensors) name(x, label);
}

std::vector<std::string> CaseRecorder::cuts() const { return {watcher_->cuts().begin(), watcher_->cuts().end()}; }

void CaseRecorder::write(const std::string& path) const {
  const ScopedValue<Observer*> unobserved(Observer::innermost, nullptr);
  const ScopedValue<SweepObserver*> sweeps_unobserved(SweepObserver::innermost, nullptr);
  std::string cuts;
  for (const std::string& cut : watcher_->cuts()) cuts += " " + cut;
  const std::vector<HeldCase> cases = watcher_->cases();
  if (cases.empty()) fail<ValueError>("CaseRecorder::write: no op on this thread has left a result to expect.", cuts);
  write_cases("CaseRecorder::write", path, cases,
              text("Recorded with subgrad ", version(), ", which computed the values.", cuts));
}

}  // namespace subgrad
