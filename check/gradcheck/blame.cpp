#include <subgrad/check/gradcheck/blame.hpp>
#include <subgrad/check/gradcheck/narrow/kernels.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/words.hpp>

#include <algorithm>

namespace subgrad::detail::checker {
namespace {

/// As `reduce_max([3, 2]; ties = all)`.
std::string signature_of(const OpCall& call) {
  std::string arguments;
  for (const Tensor& input : call.inputs) {
    if (input.defined()) append_item(arguments, text(input.shape()));
  }
  const char* separator = "; ";
  for (const Attrs::Entry& attr : call.attrs) {
    arguments += text(std::exchange(separator, ", "), attr.name, " = ", to_string(attr.value));
  }
  return text(call.name, "(", arguments, ")");
}

class BlameSearch {
 public:
  BlameSearch(const Problem& problem, FunctionRef<GradcheckReport(const Problem&, Stages)> check)
      : problem_(problem), check_(check), recording_(problem.function, fresh_arguments(problem, true)) {}

  std::optional<GradcheckReport> run() const {
    const double tolerance = problem_.options.tolerance;
    const RecordedCalls tracked = recording_.calls(Rerun::tracked);
    // Kinks come later, so that a tie rule does not take the blame for a smooth error.
    if (auto fault = find(tracked, Stages::nearby, tolerance)) return fault;
    if (fails_rerun(Rerun::tracked)) {
      // Errors that are let through in single ops can add up, or grow where terms cancel.
      if (auto fault = find(tracked, Stages::nearby, least_tolerance)) return fault;
      return find(tracked, Stages::without_ops, tolerance);
    }
    // The ops on the tape are right, so the error comes from one that leaves it, as `detach` does, or from no op.
    if (!fails_rerun(Rerun::all)) return std::nullopt;
    std::optional<GradcheckReport> cut = find(recording_.calls(Rerun::all), Stages::nearby, tolerance);
    if (cut) cut->mismatch.reset();  // its name says all that its cause would
    return cut;
  }

 private:
  /// What an op throws on values that the function never gave it is no news to the caller.
  GradcheckReport attempt(Problem part, Stages stages) const {
    try {
      part.function = accepting_float64(part);
      return check_(part, stages);
    } catch (const std::exception&) {
      return {GradVerdict::unconfirmed};
    }
  }

  std::optional<GradcheckReport> find(const RecordedCalls& calls, Stages stages, double tolerance) const {
    std::optional<GradcheckReport> fault = find_faulty_op(calls, [&](const RecordedCall& call) {
      Problem alone = problem_of(call, problem_);
      alone.options.tolerance = tolerance;
      return call.can_run() ? attempt(std::move(alone), stages) : GradcheckReport{};
    });
    return fault && fault->failed() ? fault : std::nullopt;
  }

  bool fails_rerun(Rerun mode) const {
    if (!std::ranges::all_of(recording_.calls(mode), &RecordedCall::can_run)) return false;
    Problem rerun = problem_;
    rerun.function = [&](const Tensors& arguments) { return recording_.rerun(arguments, mode); };
    return attempt(std::move(rerun), Stages::without_ops).failed();
  }

  const Problem& problem_;
  FunctionRef<GradcheckReport(const Problem&, Stages)> check_;
  Recording recording_;
};

}  // namespace

Problem problem_of(const RecordedCall& call, const Problem& whole) {
  Problem alone{.function = [&call](const Tensors& arguments) { return call.run(arguments, true); },
                .inputs = call.inputs,
                .varied = {},
                .options = {whole.options.seed, whole.options.tolerance, whole.options.effort},
                .create_graph = whole.create_graph};
  for (const Tensor& input : call.inputs) alone.varied.push_back(is_tracked(input));
  if (whole.narrow) {
    if (const std::optional<DType> dtype = narrow_dtype_of(call)) alone.narrow = {*dtype, true};
  }
  return alone;
}

std::string blame_line(const RecordedCall& call, const RecordedCalls& calls, const char* outcome) {
  const auto is_same_op = [&](const RecordedCall* other) { return std::string_view(other->name) == call.name; };
  const auto count = std::ranges::count_if(calls, is_same_op);
  const auto earlier = std::count_if(calls.begin(), std::ranges::find(calls, &call), is_same_op);
  return text("the op ", signature_of(call), " ", outcome, " on its own",
              count > 1 ? text(", in call ", earlier + 1, " of ", count) : "");
}

std::optional<GradcheckReport> find_faulty_op(const RecordedCalls& calls,
                                              FunctionRef<GradcheckReport(const RecordedCall&)> check) {
  std::optional<GradcheckReport> doubt;
  for (const RecordedCall* call : calls) {
    GradcheckReport report = check(*call);
    if (report.passed() || report.verdict == GradVerdict::nothing_to_check || (doubt && report.undecided())) continue;
    report.op = call->name;
    report.message = text(blame_line(*call, calls, report.failed() ? "fails" : "is undecided"), "\n", report.message);
    if (report.failed()) return report;
    doubt = std::move(report);
  }
  return doubt;
}

GradcheckReport blamed(GradcheckReport report, const GradcheckReport& fault) {
  report.op = fault.op;
  report.message += text("\n", fault.message.substr(0, fault.message.find('\n')));
  if (report.mismatch && fault.mismatch && report.mismatch->cause == GradCause::unknown &&
      fault.mismatch->cause != GradCause::unknown) {
    report.mismatch->cause = fault.mismatch->cause;
    report.message += fault.message.substr(fault.message.rfind('\n'));
  }
  return report;
}

GradcheckReport with_faulty_op(GradcheckReport report, const Problem& problem,
                               FunctionRef<GradcheckReport(const Problem&, Stages)> check) {
  // Under `tape_differs`, every op has passed alone already.
  if (!report.failed() || !report.op.empty() || report.verdict == GradVerdict::tape_differs) return report;
  const std::optional<GradcheckReport> fault = BlameSearch(problem, check).run();
  return fault ? blamed(std::move(report), *fault) : report;
}

}  // namespace subgrad::detail::checker
