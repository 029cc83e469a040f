#include <subgrad/autograd/autocast.hpp>
#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/engine/nan_check.hpp>
#include <subgrad/autograd/engine/sweep_observer.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/check/cases/held_case.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/shape/copies.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

/// A random op is left alone, since it would draw other numbers.
Step in_float64(Step step) {
  if (is_floating(step.attrs.optional_dtype().value_or(DType::int64)) && !find_step_op(step.op)->random) {
    step.attrs.set("dtype", std::string(name_of(DType::float64)));
  }
  return step;
}

/// Adds to a list each gradient that the rule of a step gives to a named value.
class FlowRecorder final : public SweepObserver {
 public:
  explicit FlowRecorder(std::vector<GradientFlow>& flows) : flows_(flows) {}

  void name(const Tensor& value, const std::string& name) {
    if (value.requires_grad()) names_.try_emplace(tape_place(value), name);
  }
  void begin_step() { first_nodes_.push_back(Node::next_sequence()); }
  /// Until then a sweep is that of a `grad` step, and so part of that step.
  void begin_backward() { listens_ = true; }

  void on_gradient(const Node* from, const Node& to, size_t output, const Tensor& gradient,
                   const Region* region) override {
    const auto named = names_.find({to.sequence, output});
    if (!listens_ || from == nullptr || named == names_.end()) return;
    const size_t step = std::ranges::upper_bound(first_nodes_, from->sequence) - first_nodes_.begin() - 1;
    if (to.sequence >= first_nodes_[step]) return;
    const Spec& whole = to.outputs[output];
    Tensor flow = region != nullptr ? Tensor() : gradient;
    if (region != nullptr) accumulate(flow, whole, *region, gradient);
    flows_.push_back({step, named->second, dense(flow, whole.dtype)});
  }

 private:
  std::vector<GradientFlow>& flows_;
  std::map<TapePlace, std::string> names_;
  std::vector<uint64_t> first_nodes_;  // by step: no node that it made has a smaller sequence
  bool listens_ = false;
};

class Evaluator {
 public:
  Evaluator(const HeldCase& test, const EvaluationOptions& options)
      : test_(test), widens_(options.in_float64), runner_(options.runner ? options.runner : run_step) {
    if (options.keeps_flows) flows_.emplace(result_.flows);
  }

  Evaluation run() && {
    try {
      result_.seeds = test_.grad_outputs;
      set_inputs();
      for (const Step& step : test_.steps) run_one(step);
      if (!test_.expected_grads.empty() || !test_.grad_outputs.empty()) differentiate();
    } catch (const std::exception& error) {
      result_.error = error_text(error);
      result_.error_kind = error_kind(error);
      result_.exception = std::current_exception();
    }
    return std::move(result_);
  }

 private:
  Tensor widened(const Tensor& x) const { return widens_ && is_floating(x.dtype()) ? cast(x, DType::float64) : x; }

  void define(const std::string& name, const Tensor& value) {
    if (flows_) flows_->name(value, name);
    result_.values[name] = value;
  }

  void set_inputs() {
    std::set<std::string> tracked;
    for (const Step& step : test_.steps) {
      if (step.op == grad_step) tracked.insert(step.inputs[1]);
    }
    for (const auto& [name, value] : test_.inputs) {
      result_.stage = "input " + json_string(name);
      const Tensor input = widened(to(value, current_device));
      define(name, tracked.contains(name) || test_.expected_grads.contains(name) ? variable(input) : input);
    }
  }

  void run_one(const Step& step) {
    result_.stage = "steps[" + std::to_string(result_.steps_run) + "]";
    if (flows_) flows_->begin_step();
    runner_(widens_ ? in_float64(step) : step, result_.values);
    synchronize(current_device);  // so that a bad index is this step's error
    for (const std::string& name : step.outputs) define(name, widened(result_.values.at(name)));
    ++result_.steps_run;
  }

  void differentiate() {
    const TensorsByName given =
        test_.grad_outputs.empty() ? TensorsByName{{test_.steps.back().outputs.front(), {}}} : test_.grad_outputs;
    std::vector<Seed> seeds;
    for (const auto& [name, gradient] : given) {
      result_.stage = test_.grad_outputs.empty() ? "backward" : "backward from " + json_string(name);
      Seed& seed = seeds.emplace_back(seed_of(result_.values.at(name), gradient));
      result_.seeds[name] = seed.gradient = to(seed.gradient, seed.result.device());
    }
    result_.stage = "backward";
    if (flows_) flows_->begin_backward();
    std::vector<Tensor> inputs;
    inputs.reserve(test_.expected_grads.size());
    for (const auto& [name, unused] : test_.expected_grads) inputs.push_back(result_.values.at(name));
    const std::vector<Tensor> gradients = sweep_to(seeds, inputs, {});
    auto gradient = gradients.begin();
    for (const auto& [name, unused] : test_.expected_grads) result_.gradients[name] = *gradient++;
  }

  const HeldCase& test_;
  bool widens_;
  StepRunner runner_;
  Evaluation result_;
  std::optional<FlowRecorder> flows_;
};

}  // namespace

HeldCase hold(const Case& test) {
  std::string stage;
  return hold(test, stage);
}

HeldCase hold(const Case& test, std::string& stage) {
  HeldCase held{.name = test.name, .steps = test.steps, .tolerance = test.tolerance};
  for (const auto& [name, literal] : test.inputs) {
    stage = "input " + json_string(name);
    held.inputs[name] = literal.build();
  }
  for (const auto& [name, literal] : test.grad_outputs) {
    stage = "backward from " + json_string(name);
    // The dtype of its result is not known yet, and a cast from float64 rounds as reading would.
    held.grad_outputs[name] = literal.build(DType::float64);
  }
  for (const auto& [name, literal] : test.expected_grads) held.expected_grads[name] = {};
  return held;
}

Evaluation evaluate(const HeldCase& test, const CaseLimits& limits, const EvaluationOptions& options) {
  const Budget budget(run_limits(limits));
  return evaluate_in_budget(test, options);
}

Evaluation evaluate_in_budget(const HeldCase& test, const EvaluationOptions& options) {
  const GradMode recording(true);
  const Autocast as_written(DType::float32);
  const ScopedValue<bool> nans_allowed(checks_nans, false);
  PrivateStream stream;
  return Evaluator(test, options).run();
}

void expect(HeldCase& test, const Evaluation& evaluation) {
  test.error = evaluation.error_kind;
  test.expected.clear();
  test.grad_outputs = evaluation.seeds;
  if (!evaluation.error.empty()) {
    // They are never compared, and only say which inputs are tracked.
    for (auto& [name, gradient] : test.expected_grads) gradient = filled({}, 0, DType::float32);
  } else {
    test.expected_grads = evaluation.gradients;
    for (const std::string& name : final_results(test.steps)) test.expected[name] = evaluation.values.at(name);
  }
}

}  // namespace subgrad::detail
