#include <subgrad/check/gradcheck/blame.hpp>
#include <subgrad/check/gradcheck/narrow/whole.hpp>
#include <subgrad/check/gradcheck/noise.hpp>
#include <subgrad/check/gradcheck/point.hpp>
#include <subgrad/core/base/fail.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail::checker {
namespace {

/// What the recorded ops showed, each on its own.
struct OpsAlone {
  /// The report of the first that fails.
  std::optional<GradcheckReport> fault = std::nullopt;
  bool all_pass = true;
  /// The least precise pass of a narrow kernel.
  GradcheckReport weakest = {};
};

/// An op may return values for its own backward, so only those that the function uses count.
GradcheckReport examine_alone(const RecordedCall& call, const Recording& recording, const Problem& problem) {
  if (!call.can_run()) return {GradVerdict::unconfirmed};
  try {
    Problem alone = problem_of(call, problem);
    alone.function = [&, all = accepting_float64(alone)](const Tensors& arguments) {
      Tensors outputs = all(arguments);
      for (size_t i = 0; i < std::min(outputs.size(), call.outputs.size()); ++i) {
        if (!recording.is_used(call.outputs[i])) outputs[i] = Tensor();
      }
      return outputs;
    };
    return examine(alone, Stages::without_ops);
  } catch (const std::exception&) {
    return {GradVerdict::unconfirmed};  // what an op throws on values that the function never gave it is no news
  }
}

OpsAlone examine_each_op(const Recording& recording, const Problem& problem) {
  OpsAlone found;
  found.fault = find_faulty_op(recording.calls(Rerun::tracked), [&](const RecordedCall& call) {
    GradcheckReport report = examine_alone(call, recording, problem);
    found.all_pass = found.all_pass && report.passed();
    if (report.precision > found.weakest.precision) found.weakest = report;
    return report.failed() ? report : GradcheckReport{};
  });
  return found;
}

/// The problem of the recorded ops, with their masks and constants frozen and without the function's hooks.
Problem frozen(const Recording& recording, const Problem& problem) {
  Problem rerun = problem;
  rerun.function = [&recording](const Tensors& arguments) { return recording.rerun(arguments, Rerun::tracked); };
  return rerun;
}

/// Whether the recorded ops give the function's gradient, so that no hook can be at fault.
bool gives_same_gradient(const Recording& recording, const Problem& problem) {
  Subject subject(problem, Scaling::usual);
  const Row row = random_row(subject);
  const Reals actual = subject.gradient(subject.centre(), row);
  const Evaluation rerun = subject.evaluate(frozen(recording, problem).function, Reals(subject.size()));
  return norm(minus(subject.gradient(rerun, row), actual)) <= subject.tolerance() * norm(actual);
}

GradcheckReport examine_one_kernel(const Problem& problem) {
  GradcheckReport report = examine(problem);
  if (!report.failed()) return report;
  const Recording recording(problem.function, fresh_arguments(problem, true));
  const RecordedCalls calls = recording.calls(Rerun::tracked);
  const auto kernel = std::ranges::find_if(calls, [](const RecordedCall* call) { return bool{call->rerun}; });
  if (kernel == calls.end() || !gives_same_gradient(recording, problem)) return report;
  report.op = (*kernel)->name;
  report.message += text("\n", blame_line(**kernel, calls));
  return report;
}

/// A few differences at the widest step that float64 takes tell whether its thousands of calls could end in a pass.
bool may_pass_under(const Problem& problem, Scaling scaling) {
  constexpr Level widest{1e-2, 1e-4};
  constexpr int points = 8;
  try {
    Subject subject(problem, scaling);
    const Row row = random_row(subject);
    const Reals gradient = subject.gradient(subject.centre(), row);
    const double size = norm(gradient);
    // A gradient that is zero but for rounding is out of step with the upstream gradient.
    for (const double factor : {1.3, 1.7}) {
      const Reals again = subject.gradient(subject.centre(), {row.outputs, scaled(factor, row.weights)});
      if (norm(plus(again, -factor, gradient)) > size / 4) return true;
    }
    const double allowed = 10 * subject.tolerance() * size * widest.step / noise_margin;
    if (size > 0 && !(carried_noise(subject, Reals(subject.size()), row) <= 2 * allowed)) return false;
    Reals errors;
    for (int i = 0; i < points; ++i) {
      Point point(subject, subject.rng().spread(subject.size()), size > 0 ? widest : near_level);
      const double slope = point.slopes(row, {0, subject.size()}, widest.step).central();
      errors.push_back(size > 0 ? slope - dot(point.gradient(row), point.line()) : norm(point.gradient(row)));
    }
    return norm(errors) * widest.step <= allowed * std::sqrt(points);
  } catch (const Stop&) {
    return false;
  }
}

}  // namespace

GradcheckReport examine_with_ops(const Problem& problem) {
  if (problem.narrow->is_one_kernel) return examine_one_kernel(problem);
  const Recording recording(problem.function, fresh_arguments(problem, true));
  const OpsAlone ops = examine_each_op(recording, problem);
  // If nothing but ops on the tape leads to the results, the chain rule vouches for the whole.
  if (problem.narrow->is_recorded && ops.all_pass && ops.weakest.passed() &&
      recording.calls(Rerun::all) == recording.calls(Rerun::tracked)) {
    GradcheckReport report = ops.weakest;
    report.message += "\neach op was checked on its own, and that is the figure of the least precise one";
    return report;
  }

  GradcheckReport report = examine(problem);
  if (ops.fault) return report.verdict == ops.fault->verdict ? blamed(std::move(report), *ops.fault) : *ops.fault;
  if (report.verdict == GradVerdict::not_a_subgradient) {
    // A right chain rule can leave the hull. It then does so with its masks frozen too.
    try {
      recording.require_complete(Rerun::tracked);
    } catch (const Stop& stop) {
      return stop.report;
    }
    if (!examine(frozen(recording, problem), Stages::without_ops).failed()) {
      report.verdict = GradVerdict::tape_differs;
      report.message +=
          "\neach op is right, but the ops recorded here are not the function nearby: a mask, an index, a detached "
          "value or a branch in C++ treats these very inputs apart";
      return report;
    }
    report = examine(problem, Stages::nearby);
    if (report.passed()) {
      report.message +=
          "\nat a kink, each op is right on its own, but the gradient of the whole is not shown to be a subgradient";
    }
  }
  return with_faulty_op(std::move(report), problem,
                        [](const Problem& part, Stages stages) { return examine(part, stages); });
}

bool may_pass_in_float64(const Problem& problem) {
  return may_pass_under(problem, Scaling::usual) || may_pass_under(problem, Scaling::unit);
}

}  // namespace subgrad::detail::checker
