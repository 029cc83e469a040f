#include <subgrad/autograd/engine/nan_check.hpp>
#include <subgrad/autograd/engine/sweep_observer.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/check/cases/held_case.hpp>
#include <subgrad/core/generator.hpp>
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

class Evaluator final : public SweepObserver {
 public:
  Evaluator(const HeldCase& test, Precision precision) : test_(test), widens_(precision == Precision::float64) {}

  Evaluation run() && {
    try {
      result_.seeds = test_.grad_outputs;
      set_inputs();
      for (const Step& step : test_.steps) run_one(step);
      if (!test_.expected_grads.empty() || !test_.grad_outputs.empty()) differentiate();
    } catch (const std::exception& error) {
      result_.error = error_text(error);
      result_.error_kind = error_kind(error);
    }
    return std::move(result_);
  }

  void on_gradient(const Node* from, const Node& to, size_t output, const Tensor& gradient) override {
    const auto named = names_.find({to.sequence, output});
    // The sweep of a `grad` step is part of that step.
    if (from == nullptr || named == names_.end() || result_.steps_run < test_.steps.size()) return;
    const size_t step = std::ranges::upper_bound(first_nodes_, from->sequence) - first_nodes_.begin() - 1;
    if (to.sequence < first_nodes_[step]) result_.flows.push_back({step, named->second, gradient});
  }

 private:
  Tensor widened(const Tensor& x) const { return widens_ && is_floating(x.dtype()) ? cast(x, DType::float64) : x; }

  void define(const std::string& name, const Tensor& value) {
    if (value.requires_grad()) names_.try_emplace(tape_place(value), name);
    result_.values[name] = value;
  }

  void set_inputs() {
    std::set<std::string> tracked;
    for (const Step& step : test_.steps) {
      if (step.op == grad_step) tracked.insert(step.inputs[1]);
    }
    for (const auto& [name, value] : test_.inputs) {
      define(name,
             tracked.contains(name) || test_.expected_grads.contains(name) ? variable(widened(value)) : widened(value));
    }
  }

  void run_one(const Step& step) {
    first_nodes_.push_back(Node::next_sequence());
    run_step(widens_ ? in_float64(step) : step, result_.values);
    for (const std::string& name : step.outputs) define(name, widened(result_.values.at(name)));
    ++result_.steps_run;
  }

  void differentiate() {
    const TensorsByName given =
        test_.grad_outputs.empty() ? TensorsByName{{test_.steps.back().outputs.front(), {}}} : test_.grad_outputs;
    std::vector<Seed> seeds;
    for (const auto& [name, gradient] : given) {
      result_.seeds[name] = seeds.emplace_back(seed_of(result_.values.at(name), gradient)).gradient;
    }
    std::vector<Tensor> inputs;
    inputs.reserve(test_.expected_grads.size());
    for (const auto& [name, unused] : test_.expected_grads) inputs.push_back(result_.values.at(name));
    const std::vector<Tensor> gradients = sweep_to(seeds, inputs, {});
    auto gradient = gradients.begin();
    for (const auto& [name, unused] : test_.expected_grads) result_.gradients[name] = *gradient++;
  }

  const HeldCase& test_;
  bool widens_;
  std::map<TapePlace, std::string> names_;
  std::vector<uint64_t> first_nodes_;  // by step: no node that it made has a smaller sequence
  Evaluation result_;
};

}  // namespace

HeldCase hold(const Case& test) {
  HeldCase held{.name = test.name, .steps = test.steps, .tolerance = test.tolerance};
  for (const auto& [name, literal] : test.inputs) held.inputs[name] = literal.build();
  // Their results' dtypes are not known yet, and a cast from float64 rounds as reading would.
  for (const auto& [name, literal] : test.grad_outputs) held.grad_outputs[name] = literal.build(DType::float64);
  for (const auto& [name, literal] : test.expected_grads) held.expected_grads[name] = {};
  return held;
}

Evaluation evaluate(const HeldCase& test, const CaseLimits& limits, Precision precision) {
  const Budget budget(run_limits(limits));
  return evaluate_in_budget(test, precision);
}

Evaluation evaluate_in_budget(const HeldCase& test, Precision precision) {
  const GradMode recording(true);
  const ScopedValue<bool> nans_allowed(checks_nans, false);
  PrivateStream stream;
  return Evaluator(test, precision).run();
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
