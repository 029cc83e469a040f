#include <subgrad/autograd/autocast.hpp>
#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/check/judge/conventions.hpp>
#include <subgrad/check/judge/judge.hpp>
#include <subgrad/check/judge/kinks.hpp>
#include <subgrad/check/judge/whole.hpp>
#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/digits.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {
namespace {

using Weight = Remark::Weight;
using Remarks = std::vector<Remark>;

bool is_wrong(const Remark& remark) { return remark.weight == Weight::wrong; }

std::string part_name(const StepCall& call, OutcomePart part) {
  if (part.is_gradient) return "the gradient of " + input_name(call.row(), part.index);
  return call.step.outputs.size() > 1 ? text("result ", part.index) : "the result";
}

std::string described(const Reference& reference, OutcomePart part, const Tensor& actual, const Misses& misses) {
  const Miss& worst =
      *std::ranges::max_element(misses, {}, [](const Miss& miss) { return miss.error() - miss.allowed; });
  const DType dtype = part.of(reference.own()).dtype();
  const auto shown = [&](Scalar value, DType as) {
    const bool fits =
        is_floating(value.dtype()) && is_floating(as) && std::abs(value.as<double>()) <= largest_finite(as);
    return element_text(value, fits ? as : value.dtype());
  };
  const bool has_bound = worst.allowed > 0 && worst.error() > 0 && worst.error() < INFINITY;
  return text(part_name(reference.call(), part),
              actual.rank() > 0 ? text(" at ", index_at(worst.place, actual.shape())) : "", " is ",
              shown(worst.actual, actual.dtype()), ", expected ", shown(worst.expected, dtype),
              has_bound ? text(" within ", digits_of(worst.allowed, std::chars_format::general, 2)) : "",
              actual.numel() > 1 ? text(" (", misses.size(), " of ", actual.numel(), " elements)") : "");
}

/// Judges one call. It may ask the engine for others like it, to find the cause of a difference.
class StepJudge {
 public:
  StepJudge(Engine& engine, const StepCall& call, bool is_tamed = false)
      : engine_(engine), reference_(call), call_(reference_.call()), is_tamed_(is_tamed) {}

  /// Runs the call by itself.
  Remarks alone() && {
    const HeldCase test = case_of(call_);
    Evaluation own;
    own.seeds = test.grad_outputs;
    const Step& step = test.steps[0];
    const Answer answer = ask(engine_, test, own, {step.outputs.begin(), step.outputs.end()});
    return std::move(*this).of(answer, step);
  }

  /// `answer` has the tensors under the names that `step` gives them.
  Remarks of(const Answer& answer, const Step& step) && {
    if (answer.status == Answer::Status::unsupported) {
      remark(Weight::unchecked, "unsupported", answer.message);
    } else if (!answer.ok()) {
      const Convention convention = answer.status == Answer::Status::error ? convention_for_error(call_) : Convention();
      remark(convention ? Weight::convention : Weight::wrong, convention ? convention.topic : answer.kind,
             answer.message);
    } else {
      for (size_t i = 0; i < step.outputs.size(); ++i) {
        if (answer.values.contains(step.outputs[i])) judge_result({false, i}, answer.values.at(step.outputs[i]));
      }
      if (!answer.message.empty()) remark(Weight::unchecked, "no gradient", answer.message);
      Tensors gradients(step.inputs.size());
      for (size_t i = 0; i < gradients.size(); ++i) {
        if (answer.gradients.contains(step.inputs[i]) && reference_.own().gradients[i].defined())
          gradients[i] = answer.gradients.at(step.inputs[i]);
      }
      // The gradient of a wrong result says nothing new.
      if (std::ranges::none_of(remarks_, is_wrong)) judge_gradients(gradients);
    }
    return std::move(remarks_);
  }

 private:
  void remark(Weight weight, std::string kind, const std::string& message) {
    remarks_.push_back({weight, std::move(kind), text(signature_of(call_), ": ", message), call_.step.op,
                        call_.step.outputs[0], call_});
  }

  bool has_right_shape(OutcomePart part, const Tensor& actual) {
    const Tensor& own = part.of(reference_.own());
    if (actual.shape() != own.shape()) {
      remark(Weight::wrong, "wrong shape",
             text(part_name(call_, part), " has the shape ", actual.shape(), ", expected ", own.shape()));
    } else if (actual.dtype() != own.dtype()) {
      const bool is_mean = call_.step.op == "mean" && !is_floating(actual.dtype());
      remark(Weight::convention, is_mean ? "integer means" : "dtypes",
             text(part_name(call_, part), " is ", actual.dtype(), ", and in subgrad ", own.dtype()));
    }
    return actual.shape() == own.shape();
  }

  void judge_result(OutcomePart part, const Tensor& actual) {
    if (has_right_shape(part, actual)) explain(part, actual, reference_.misses(part, actual, true), "");
  }

  void judge_gradients(const Tensors& gradients) {
    std::vector<std::pair<OutcomePart, Misses>> differing;
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!gradients[i].defined()) continue;
      if (!has_right_shape({true, i}, gradients[i])) return;
      Misses misses = reference_.misses({true, i}, gradients[i]);
      if (!misses.empty()) differing.emplace_back(OutcomePart{true, i}, std::move(misses));
    }
    if (differing.empty()) return;
    const KinkVerdict kink = judge_at_kink(reference_, gradients);
    if (kink.is_subgradient) {
      const auto& [part, misses] = differing[0];
      return remark(Weight::subgradient, kink.rule,
                    text(described(reference_, part, gradients[part.index], misses),
                         "; that is a valid subgradient, by ", kink.rule));
    }
    const std::string cause = kink.rule.empty() ? "" : text("; that is ", kink.rule, ", which gives no subgradient");
    for (auto& [part, misses] : differing) explain(part, gradients[part.index], std::move(misses), cause);
  }

  void explain(OutcomePart part, const Tensor& actual, Misses misses, const std::string& cause) {
    if (misses.empty()) return;
    const Convention convention = convention_for(reference_, part, actual, misses);
    if (convention.blames_inputs && !std::exchange(is_tamed_, true)) {
      for (Remark& found : StepJudge(engine_, tamed(call_), true).alone()) {
        if (is_wrong(found)) return remarks_.push_back(std::move(found));
      }
    }
    const char* fault = part.is_gradient ? "wrong gradient" : "wrong result";
    remark(convention ? Weight::convention : Weight::wrong, convention ? convention.topic : fault,
           described(reference_, part, actual, misses) + (convention ? "" : cause));
  }

  Engine& engine_;
  Reference reference_;
  const StepCall& call_;
  bool is_tamed_;
  Remarks remarks_;
};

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

/// For a step that is off only within its program. The engine may have kept its inputs wider than it showed them.
Remark right_alone(Remark remark) {
  const auto is_half = [](const Tensor& x) { return is_float_tensor(x) && item_size(x.dtype()) == 2; };
  const bool reads_half = std::ranges::any_of(remark.call->inputs, is_half);
  remark.weight = reads_half ? Weight::convention : Weight::unchecked;
  remark.kind = reads_half ? "extra precision between steps" : "left to the whole";
  return remark;
}

class CaseJudge {
 public:
  CaseJudge(Engine& engine, const HeldCase& test, const Evaluation& own) : engine_(engine), test_(test), own_(own) {}

  Judgement of(const Answer& answer) && {
    if (is_one_call(test_)) {
      const StepCall call = call_in(test_, own_, 0);
      add(call, StepJudge(engine_, call).of(answer, test_.steps[0]));
      return std::move(judgement_);
    }
    std::set<std::string> names;
    for (const Step& step : test_.steps) names.insert(step.outputs.begin(), step.outputs.end());
    const Answer traced =
        answer.ok() ? ask(engine_, {.inputs = test_.inputs, .steps = test_.steps}, own_, names) : answer;
    for (size_t i = 0; i < test_.steps.size() && !is_settled(); ++i) judge_step(i, traced);

    const Remark* worst = judgement_.worst();
    const bool is_fault = traced.status == Answer::Status::fault;
    if (is_fault && !is_settled()) {
      judgement_.remarks.push_back({Weight::wrong, traced.kind, traced.message});
    } else if (worst != nullptr && worst->weight != Weight::unchecked) {
      // The steps explain whatever the whole does.
    } else if (!traced.ok()) {
      const bool is_error = traced.status == Answer::Status::error && worst == nullptr;
      judgement_.remarks.push_back(
          {is_error ? Weight::wrong : Weight::unchecked, is_error ? traced.kind : "unsupported", traced.message});
    } else if (std::optional<Remark> remark = judge_whole(test_, own_, answer, traced)) {
      judgement_.remarks.push_back(std::move(*remark));
    }
    return std::move(judgement_);
  }

 private:
  bool is_settled() const { return std::ranges::any_of(judgement_.remarks, is_wrong); }

  void add(const StepCall& call, const Remarks& remarks) {
    judgement_.remarks.insert(judgement_.remarks.end(), remarks.begin(), remarks.end());
    const auto has = [&](const char* kind) { return std::ranges::count(remarks, kind, &Remark::kind) > 0; };
    if (has("unsupported")) return;
    judgement_.checked.push_back(call);
    if (!has("no gradient") && std::ranges::any_of(call.upstream, &Tensor::defined)) ++judgement_.gradients;
  }

  void judge_step(size_t index, const Answer& traced) {
    const Step& step = test_.steps[index];
    if (step.op == grad_step || step_op(step.op).random)
      return judgement_.remarks.push_back({Weight::unchecked, "unsupported", step.op + " is not judged alone"});
    StepCall call = call_in(test_, own_, index);
    bool met_the_same = traced.ok();
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (!traced.values.contains(step.inputs[i])) continue;
      const Tensor& met = traced.values.at(step.inputs[i]);
      const bool fits = met.dtype() == call.inputs[i].dtype() && met.shape() == call.inputs[i].shape();
      met_the_same = met_the_same && fits;
      if (fits) call.inputs[i] = met;
    }
    try {
      const bool has_gradient = std::ranges::any_of(call.upstream, &Tensor::defined) && engine_.info().gradients;
      Remarks remarks = met_the_same ? StepJudge(engine_, call).of(traced, step) : Remarks();
      const auto off = std::ranges::find_if(remarks, is_wrong);
      const std::optional<Remark> in_program = off != remarks.end() ? std::optional(*off) : std::nullopt;
      if (in_program || has_gradient || !met_the_same) remarks = StepJudge(engine_, call).alone();
      if (in_program && std::ranges::none_of(remarks, is_wrong)) remarks.push_back(right_alone(*in_program));
      if (!has_gradient) call.upstream.clear();
      add(call, remarks);
    } catch (const ValueError& error) {
      // What the engine computed, such as an index, may be no valid input.
      judgement_.remarks.push_back({Weight::unchecked, "unsupported", error.what()});
    }
  }

  Engine& engine_;
  const HeldCase& test_;
  const Evaluation& own_;
  Judgement judgement_;
};

/// Takes back what the engine's control gets wrong too.
void excuse_translation(Engine& control, const HeldCase& test, const Evaluation& own, Remark& remark) {
  const Remarks remarks =
      remark.call ? StepJudge(control, *remark.call).alone()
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
