#include <subgrad/autograd/autocast.hpp>
#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/check/judge/judge.hpp>
#include <subgrad/check/judge/step_judge.hpp>
#include <subgrad/check/judge/whole.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

using Weight = Remark::Weight;
using Remarks = std::vector<Remark>;

bool is_wrong(const Remark& remark) { return remark.weight == Weight::wrong; }

/// Whether the case is one step that reads no input twice, and asks for all of its gradients or none.
bool is_one_call(const HeldCase& test) {
  if (test.steps.size() != 1 || test.steps[0].op == grad_step) return false;
  const std::vector<std::string>& inputs = test.steps[0].inputs;
  const auto is_plain = [&](const std::string& name) {
    if (name.empty() || !is_floating(test.inputs.at(name).dtype())) return true;
    return test.expected_grads.empty() || (test.expected_grads.contains(name) && std::ranges::count(inputs, name) == 1);
  };
  return std::ranges::all_of(inputs, is_plain);
}

class CaseJudge {
 public:
  CaseJudge(Engine& engine, const HeldCase& test, const Evaluation& own) : engine_(engine), test_(test), own_(own) {}

  Judgement of(const Answer& answer) && {
    if (is_one_call(test_)) {
      const StepCall call = call_in(test_, own_, 0);
      add(call, judge_answer(engine_, call, answer));
      return std::move(judgement_);
    }
    std::set<std::string> names;
    for (const Step& step : test_.steps) names.insert(step.outputs.begin(), step.outputs.end());
    traced_ = answer.ok() ? ask(engine_, {.inputs = test_.inputs, .steps = test_.steps}, own_, names) : answer;
    if (!test_.expected_grads.empty() && engine_.info().gradients) gradients_ = own_.seeds;
    // From the last step back, so that each gets the gradients that the engine gave for the later ones.
    for (size_t i = test_.steps.size(); i-- > 0 && !has(Weight::wrong);) judge_step(i);
    if (has(Weight::wrong)) return std::move(judgement_);
    if (std::optional<Remark> remark = traced_.ok() ? remark_on_values(answer) : remark_on_refusal())
      judgement_.remarks.push_back(std::move(*remark));
    return std::move(judgement_);
  }

 private:
  bool has(Weight weight) const { return std::ranges::count(judgement_.remarks, weight, &Remark::weight) > 0; }

  std::optional<Remark> remark_on_refusal() const {
    const bool is_error = traced_.status == Answer::Status::error;
    // A step that differs or is not taken may explain an error.
    if (is_error && has(Weight::convention)) return std::nullopt;
    if (is_error && std::ranges::any_of(own_.values, [](const auto& entry) { return entry.second.numel() == 0; }))
      return Remark{Weight::convention, "empty axes", traced_.message};
    if (traced_.status == Answer::Status::unsupported || (is_error && has(Weight::unchecked)))
      return Remark{Weight::unchecked, "unsupported", traced_.message};
    return Remark{Weight::wrong, traced_.kind, traced_.message};
  }

  std::optional<Remark> remark_on_values(const Answer& answer) const {
    if (std::optional<Remark> remark = judge_whole(test_, own_, traced_, {.values = right_alone_})) return remark;
    Answer stepwise{.values = traced_.values};
    for (const auto& [name, unused] : test_.expected_grads) {
      if (is_chained_)
        stepwise.gradients[name] = gradients_.contains(name) ? gradients_.at(name) : zeros_like(test_.inputs.at(name));
    }
    return judge_whole(test_, own_, answer, stepwise);
  }

  void add(const StepCall& call, const StepJudgement& step) {
    judgement_.remarks.insert(judgement_.remarks.end(), step.remarks.begin(), step.remarks.end());
    if (step.has("unsupported")) return;
    judgement_.checked.push_back(call);
    if (std::ranges::any_of(step.outcome.gradients, &Tensor::defined)) ++judgement_.gradients;
  }

  void leave_unchecked(const std::string& reason) {
    judgement_.remarks.push_back({Weight::unchecked, "unsupported", reason});
    is_chained_ = false;
  }

  /// Puts in the inputs that the step met in the engine, and returns whether those are just what it met.
  bool take_traced_inputs(StepCall& call) const {
    bool are_the_same = traced_.ok();
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (!traced_.values.contains(call.step.inputs[i])) continue;
      const Tensor& met = traced_.values.at(call.step.inputs[i]);
      Tensor& x = call.inputs[i];
      are_the_same = are_the_same && met.dtype() == x.dtype() && met.shape() == x.shape();
      if (met.shape() == x.shape()) x = dense(met, x.dtype());
    }
    return are_the_same;
  }

  void pass_back(const StepCall& call, const Outcome& outcome) {
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      const std::string& name = call.step.inputs[i];
      if (name.empty() || !own_.values.at(name).requires_grad()) continue;
      const Tensor& gradient = outcome.gradients[i];
      is_chained_ = is_chained_ && gradient.defined() && gradient.shape() == call.inputs[i].shape();
      if (!is_chained_) return;
      const Tensor wide = cast(gradient, DType::float64);
      gradients_[name] = gradients_.contains(name) ? gradients_[name] + wide : wide;
    }
  }

  void judge_step(size_t index) try {
    const Step& step = test_.steps[index];
    if (step.op == grad_step || step_op(step.op).random) return leave_unchecked(step.op + " is not judged alone");
    StepCall call = call_in(test_, own_, index);
    const bool met_the_same = take_traced_inputs(call);
    // Where the engine's own chain is broken, the step keeps the gradients that come back to it in subgrad.
    for (size_t i = 0; i < step.outputs.size() && (is_chained_ || !engine_.info().gradients); ++i) {
      const Tensor& result = own_.values.at(step.outputs[i]);
      const bool has_gradient = result.requires_grad() && gradients_.contains(step.outputs[i]);
      call.upstream[i] = has_gradient ? dense(gradients_.at(step.outputs[i]), result.dtype()) : Tensor();
    }
    if (drop_unfit_upstream(call)) is_chained_ = false;
    const bool has_gradient = std::ranges::any_of(call.upstream, &Tensor::defined);
    StepJudgement judged = met_the_same ? judge_answer(engine_, call, traced_) : StepJudgement();
    const bool is_off = judged.is_wrong();
    if (is_off || has_gradient || !met_the_same) judged = judge_alone(engine_, call);
    for (size_t i = 0; i < step.outputs.size() && is_off; ++i) {
      if (judged.outcome.results[i].defined()) right_alone_[step.outputs[i]] = judged.outcome.results[i];
    }
    if (has_gradient) pass_back(call, judged.outcome);
    add(call, judged);
  } catch (const ValueError& error) {
    // What the engine computed, such as an index, may be no valid input.
    leave_unchecked(error.what());
  }

  Engine& engine_;
  const HeldCase& test_;
  const Evaluation& own_;
  Judgement judgement_;
  /// All the values, from one run of the whole.
  Answer traced_;
  /// The results of the steps that were off in that run, from runs by themselves.
  TensorsByName right_alone_;
  /// What has come back to each value from the steps by themselves, and whether that is all.
  TensorsByName gradients_;
  bool is_chained_ = true;
};

/// Takes back what the engine's control gets wrong too.
void excuse_translation(Engine& control, const HeldCase& test, const Evaluation& own, Remark& remark) {
  const Remarks remarks =
      remark.call ? judge_alone(control, *remark.call).remarks
                  : CaseJudge(control, test, own).of(ask(control, test, own, final_results(test.steps))).remarks;
  if (std::ranges::none_of(remarks, is_wrong)) return;
  remark.weight = Weight::unchecked;
  remark.kind = "translation";
  remark.message = text("subgrad is wrong on the same ", control.info().name,
                        " model: ", std::ranges::find_if(remarks, is_wrong)->message);
}

}  // namespace

const Remark* Judgement::worst() const {
  return remarks.empty() ? nullptr : &*std::ranges::max_element(remarks, {}, &Remark::weight);
}

StepCall call_in(const HeldCase& test, const Evaluation& own, size_t index) {
  StepCall call{test.steps[index], {}};
  Step& step = call.step;
  for (const std::string& name : step.inputs)
    call.inputs.push_back(name.empty() ? Tensor() : alias_of(own.values.at(name)));
  for (const LinkedAttr& attr : std::exchange(step.linked_attrs, {}))
    step.attrs.set(attr.name, attr_from(call.row(), attr.name, own.values.at(attr.from)));
  step.attrs = with_defaults(call.row(), step.attrs);
  for (const std::string& name : step.outputs) {
    Tensor& gradient = call.upstream.emplace_back();
    if (test.expected_grads.empty() || !own.values.at(name).requires_grad()) continue;
    if (own.seeds.contains(name)) gradient = own.seeds.at(name);
    for (const GradientFlow& flow : own.flows) {
      if (flow.name == name && flow.step != index) accumulate(gradient, flow.gradient);
    }
    if (gradient.defined()) gradient = dense(gradient, own.values.at(name).dtype());
  }
  return call;
}

Judgement judge(Engine& engine, const HeldCase& test, const Evaluation& own, const Answer& answer) {
  const DefaultDevice host{Device()};
  const Autocast as_written(DType::float32);
  Judgement judgement = CaseJudge(engine, test, own).of(answer);
  for (Remark& remark : judgement.remarks) {
    const bool may_be_ours = is_wrong(remark) && (remark.kind.starts_with("wrong") || remark.kind == "error");
    if (may_be_ours && engine.control() != nullptr) excuse_translation(*engine.control(), test, own, remark);
  }
  return judgement;
}

Judgement judge(Engine& engine, const HeldCase& test, const CaseLimits& limits) {
  const DefaultDevice host{Device()};
  const Evaluation own = evaluate(test, limits);
  if (!own.error.empty()) return {{{Weight::unchecked, "unsupported", own.error}}, {}};
  return judge(engine, test, own, ask(engine, test, own, final_results(test.steps)));
}

}  // namespace subgrad::detail
