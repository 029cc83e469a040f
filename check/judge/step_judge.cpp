#include <subgrad/check/judge/conventions.hpp>
#include <subgrad/check/judge/kinks.hpp>
#include <subgrad/check/judge/step_judge.hpp>
#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/digits.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {
namespace {

using Weight = Remark::Weight;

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

class StepJudge {
 public:
  StepJudge(Engine& engine, const StepCall& call, bool has_ordinary_values = false)
      : engine_(engine), reference_(call), call_(reference_.call()), has_ordinary_values_(has_ordinary_values) {}

  /// Runs the call by itself.
  StepJudgement alone() && {
    const HeldCase test = case_of(call_);
    Evaluation own;
    own.seeds = test.grad_outputs;
    const Step& step = test.steps[0];
    const Answer answer = ask(engine_, test, own, {step.outputs.begin(), step.outputs.end()});
    return std::move(*this).of(answer, step);
  }

  /// `answer` has the tensors under the names that `step` gives them.
  StepJudgement of(const Answer& answer, const Step& step) && {
    Outcome& given = judged_.outcome = {Tensors(step.outputs.size()), Tensors(step.inputs.size())};
    if (answer.status == Answer::Status::unsupported) {
      remark(Weight::unchecked, "unsupported", answer.message);
    } else if (!answer.ok()) {
      // A result of the wrong shape would show only as an error of the backward pass.
      const bool may_be_backward =
          answer.status == Answer::Status::error && std::ranges::any_of(call_.upstream, &Tensor::defined);
      if (may_be_backward && is_wrong_at({call_.step, call_.inputs})) return std::move(judged_);
      const Convention convention = answer.status == Answer::Status::error ? convention_for_error(call_) : Convention();
      remark(convention ? Weight::convention : Weight::wrong, convention ? convention.topic : answer.kind,
             answer.message);
    } else {
      for (size_t i = 0; i < step.outputs.size(); ++i) {
        if (answer.values.contains(step.outputs[i]))
          judge_result({false, i}, given.results[i] = answer.values.at(step.outputs[i]));
      }
      if (!answer.message.empty()) remark(Weight::unchecked, "no gradient", answer.message);
      Tensors& gradients = given.gradients;
      for (size_t i = 0; i < gradients.size(); ++i) {
        if (answer.gradients.contains(step.inputs[i]) && reference_.own().gradients[i].defined())
          gradients[i] = answer.gradients.at(step.inputs[i]);
      }
      // The gradient of a wrong result says nothing new.
      if (!judged_.is_wrong()) judge_gradients(gradients);
    }
    return std::move(judged_);
  }

 private:
  void remark(Weight weight, std::string kind, const std::string& message) {
    judged_.remarks.push_back({weight, std::move(kind), text(signature_of(call_), ": ", message), call_.step.op,
                               call_.step.outputs[0], call_});
  }

  /// Whether the engine is wrong on another call, which then stands for this one.
  bool is_wrong_at(const StepCall& other) {
    std::vector<Remark> remarks = StepJudge(engine_, other, true).alone().remarks;
    const auto wrong = std::ranges::find(remarks, Weight::wrong, &Remark::weight);
    if (wrong != remarks.end()) judged_.remarks.push_back(std::move(*wrong));
    return wrong != remarks.end();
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
    std::string cause = call_.step.attrs.has("ties") ? "; no other tie rule gives that either" : "";
    if (!kink.rule.empty()) cause = text("; that is ", kink.rule, ", which gives no subgradient");
    for (auto& [part, misses] : differing) explain(part, gradients[part.index], std::move(misses), cause);
  }

  void explain(OutcomePart part, const Tensor& actual, Misses misses, const std::string& cause) {
    if (misses.empty()) return;
    const Convention convention = convention_for(reference_, part, actual, misses);
    if (convention.blames_inputs && !std::exchange(has_ordinary_values_, true) &&
        is_wrong_at(with_ordinary_values(call_)))
      return;
    const char* fault = part.is_gradient ? "wrong gradient" : "wrong result";
    remark(convention ? Weight::convention : Weight::wrong, convention ? convention.topic : fault,
           described(reference_, part, actual, misses) + (convention ? "" : cause));
  }

  Engine& engine_;
  Reference reference_;
  const StepCall& call_;
  bool has_ordinary_values_;
  StepJudgement judged_;
};

}  // namespace

bool StepJudgement::is_wrong() const { return std::ranges::count(remarks, Weight::wrong, &Remark::weight) > 0; }

bool StepJudgement::has(std::string_view kind) const { return std::ranges::count(remarks, kind, &Remark::kind) > 0; }

StepJudgement judge_alone(Engine& engine, const StepCall& call) { return StepJudge(engine, call).alone(); }

StepJudgement judge_answer(Engine& engine, const StepCall& call, const Answer& answer) {
  return StepJudge(engine, call).of(answer, call.step);
}

}  // namespace subgrad::detail
