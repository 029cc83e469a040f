#include <subgrad/autograd/autocast.hpp>
#include <subgrad/autograd/freeze.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/check/compare.hpp>
#include <subgrad/check/gradcheck.hpp>
#include <subgrad/check/gradcheck/blame.hpp>
#include <subgrad/check/gradcheck/examine.hpp>
#include <subgrad/check/gradcheck/narrow/kernels.hpp>
#include <subgrad/check/gradcheck/narrow/whole.hpp>
#include <subgrad/check/gradcheck/recording.hpp>
#include <subgrad/check/gradcheck/stand_in.hpp>
#include <subgrad/check/gradcheck/strided.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/shape/copies.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {
namespace {

using namespace checker;

/// Takes a function that works in float64 to a verdict.
using Check = GradcheckReport (*)(const Problem&);

/// The stages on contiguous tensors, and then on strided ones.
GradcheckReport examine_any_strides(const Problem& problem) {
  const GradcheckReport report = examine(problem);
  return report.passed() ? find_stride_fault(problem).value_or(report) : report;
}

GradcheckReport first_order(const Problem& problem) {
  if (problem.narrow) {
    // The strides of a lone kernel have been tried already.
    const GradcheckReport report = examine_with_ops(problem);
    return report.passed() && !problem.narrow->is_one_kernel ? find_stride_fault(problem).value_or(report) : report;
  }
  return with_faulty_op(examine_any_strides(problem), problem,
                        [](const Problem& part, Stages stages) { return examine(part, stages); });
}

/// The problem whose inputs are those of `first` and an upstream gradient for each floating result, and whose results
/// are the gradients.
Problem gradient_problem(const Problem& first) {
  Problem second{{}, first.inputs, first.varied, first.options};
  if (first.narrow) second.narrow = {first.narrow->dtype, false};
  std::vector<std::string>& names = second.options.input_names;
  const size_t count = first.inputs.size();
  names.resize(std::min(names.size(), count));
  while (names.size() < count) names.push_back(text("input ", names.size()));
  second.options.output_names.clear();
  for (size_t i = 0; i < count; ++i) {
    if (first.varied[i]) second.options.output_names.push_back("the gradient for " + names[i]);
  }

  Rng rng(first.options.seed);
  const Tensors results = first.function(fresh_arguments(first, true));
  for (size_t i = 0; i < results.size(); ++i) {
    second.inputs.push_back(is_float(results[i]) ? random_like(results[i], rng) : Tensor());
    second.varied.push_back(is_float(results[i]));
    names.push_back(text("the upstream gradient of output ", i));
  }
  second.function = [&first, count](const Tensors& arguments) {
    const Tensors outputs = first.function({arguments.begin(), arguments.begin() + count});
    std::vector<Seed> seeds;
    for (size_t i = 0; i < outputs.size() && count + i < arguments.size(); ++i) {
      if (is_float(outputs[i])) seeds.push_back({outputs[i], cast(arguments[count + i], outputs[i].dtype())});
    }
    return sweep_to(seeds, varied_among(arguments, first.varied), {.create_graph = true});
  };
  return second;
}

GradcheckReport second_order(const Problem& problem) {
  // A wrong gradient can be differentiated consistently, so it is checked first.
  Problem first = problem;
  first.create_graph = true;
  GradcheckReport below = first_order(first);
  if (!below.passed()) {
    below.message = "in the first derivative, " + below.message;
    return below;
  }
  const Problem second = gradient_problem(first);
  const std::optional<GradcheckReport> careless =
      find_stride_fault_in_custom_ops(second, fresh_arguments(second, true));
  GradcheckReport report = careless ? *careless : examine_any_strides(second);
  // The op to name is the one whose rule is at fault, not one that this rule calls.
  report = with_faulty_op(std::move(report), first,
                          [](const Problem& part, Stages stages) { return examine(gradient_problem(part), stages); });
  // A gradient that depends on nothing, like that of `floor`, has been seen to be constant.
  if (report.verdict == GradVerdict::nothing_to_check) report = {below.verdict, "the gradient is constant"};
  // A right rule chooses its masks at the tie itself, so its own ops may well differ from the gradient nearby.
  if (report.verdict == GradVerdict::tape_differs) {
    report = {GradVerdict::jump, "the gradient's masks change at these inputs, so it has no derivative"};
  }
  report.message = "in the second derivative, " + report.message;
  if (report.passed()) report.verdict = std::max(report.verdict, below.verdict);
  if (report.passed()) report.precision = std::max(report.precision, below.precision);
  return report;
}

/// The recorded ops stand in for the function only if, in its own dtypes, they give its values and its gradients.
void require_faithful(const Recording& recording, const Problem& problem, const Tensors& arguments) {
  recording.require_complete(Rerun::all);
  const Tensors copies = fresh_arguments({{}, arguments, problem.varied, {}}, false);
  const Tensors results = recording.rerun(copies, Rerun::all);
  Rng rng(problem.options.seed);
  std::vector<Seed> seeds;
  std::vector<Seed> rerun_seeds;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!is_float(results[i])) continue;
    if (!compare(results[i], recording.results()[i]).matches()) {
      throw Stop{{GradVerdict::unconfirmed, text("the recorded ops, run again, give other values for output ", i)}};
    }
    seeds.push_back({recording.results()[i], random_like(results[i], rng)});
    rerun_seeds.push_back({results[i], seeds.back().gradient});
  }
  const SweepMode mode{problem.create_graph, true};
  const Tensors actual = sweep_to(seeds, varied_among(arguments, problem.varied), mode);
  const Tensors expected = sweep_to(rerun_seeds, varied_among(copies, problem.varied), mode);
  for (size_t i = 0; i < actual.size(); ++i) {
    const Reals wanted = expected[i].to_vector<double>();
    const double share = std::max(problem.options.tolerance, 4 * epsilon_of(actual[i].dtype()));
    if (norm(minus(actual[i].to_vector<double>(), wanted)) > share * norm(wanted)) {
      throw Stop{{GradVerdict::tape_differs,
                  "the recorded ops give another gradient than the function does, so something else changes it, such "
                  "as a hook"}};
    }
  }
}

/// Checks the ops that the function runs on `arguments`, rerun in float64.
GradcheckReport check_as_recorded(Check check, const Problem& problem, const Tensors& arguments) {
  try {
    const Recording recording(problem.function, arguments);
    require_repeatable(recording.results(), problem.function(arguments));
    require_faithful(recording, problem, arguments);
    // An input that is also tracked elsewhere must not be taken for one that the rerun has captured.
    GradcheckReport report =
        check({[&recording](const Tensors& values) { return recording.rerun(values, Rerun::widened); },
               fresh_arguments(problem, false), problem.varied, problem.options});
    if (!report.passed()) return report;
    require_stand_in(recording, problem, arguments, check == second_order);
    return {
        GradVerdict::right_as_recorded,
        report.message +
            "\nthis holds for the recorded ops, rerun in float64, which follow the function itself as its inputs move"};
  } catch (const Stop& stop) {
    return stop.report;
  } catch (const DTypeError& error) {
    return {GradVerdict::too_noisy, text("the function cannot be run in float64: ", error.what())};
  }
}

/// Checks a narrow problem. `in_float64` checks it as any other, and its verdict stands where it is the more exact.
GradcheckReport check_narrow(Check check, const Problem& problem, FunctionRef<GradcheckReport()> in_float64) {
  GradcheckReport report = check(problem);
  if (report.failed()) return report;
  const bool is_lenient = problem.options.tolerance > GradcheckOptions().tolerance;
  const bool is_worth_trying =
      problem.narrow->dtype == DType::float32 && (is_lenient || report.verdict == GradVerdict::too_noisy);
  if (!is_worth_trying && !may_pass_in_float64(problem)) return report;
  // Only a pass counts, since short steps can take the stairs of a narrow float for a wrong slope.
  GradcheckReport exact = in_float64();
  return exact.passed() ? exact : report;
}

Problem without_narrow(Problem problem) {
  problem.narrow.reset();
  return problem;
}

/// As `check_as_recorded`, but the narrow kernels keep the dtypes that they had.
GradcheckReport check_narrow_as_recorded(Check check, const Problem& problem, const Tensors& arguments) {
  try {
    const Recording recording(problem.function, arguments);
    require_repeatable(recording.results(), problem.function(arguments));
    require_faithful(recording, problem, arguments);
    RecordedCalls kernels = recording.calls(Rerun::all);
    std::erase_if(kernels, [](const RecordedCall* call) { return !narrow_dtype_of(*call); });
    Problem rerun{[&](const Tensors& values) { return recording.rerun(values, Rerun::widened, kernels); },
                  fresh_arguments(problem, true), problem.varied, problem.options};
    rerun.narrow = find_narrow(Recording(rerun.function, rerun.inputs)).value_or(*problem.narrow);
    rerun.narrow->is_recorded = true;
    GradcheckReport report =
        check_narrow(check, rerun, [&] { return check_as_recorded(check, without_narrow(problem), arguments); });
    if (report.verdict != GradVerdict::right_to_precision) return report;
    require_stand_in(recording, problem, arguments, check == second_order);
    report.message +=
        "\nthis holds for the recorded ops, rerun in float64 where they can be, which follow the function itself as "
        "its inputs move";
    return report;
  } catch (const Stop& stop) {
    return stop.report;
  }
}

GradcheckReport check_captured(Check check, Problem problem) {
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    if (problem.inputs[i].defined() && is_frozen(problem.inputs[i])) {
      problem.varied[i] = false;
    } else if (!is_tracked(problem.inputs[i])) {
      fail<AutogradError>("gradcheck: the function takes no arguments, so input ", i,
                          " must be a variable that it captures, but it is not tracked");
    }
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (&body_of(problem.inputs[earlier]) == &body_of(problem.inputs[i])) {
        fail<ValueError>("gradcheck: inputs ", earlier, " and ", i, " are the same variable; list it once");
      }
    }
  }
  problem.narrow = find_narrow(Recording(problem.function, problem.inputs));
  if (auto careless = find_stride_fault_in_custom_ops(problem, problem.inputs)) return *careless;
  if (problem.narrow) return check_narrow_as_recorded(check, problem, problem.inputs);
  return check_as_recorded(check, problem, problem.inputs);
}

GradcheckReport check_in_float64(Check check, const Problem& problem) {
  GradcheckReport report = check(problem);
  if (report.verdict != GradVerdict::too_noisy) return report;
  // No difference showed a fault, but none was sharp. If narrow floats are why, the same ops can be run without them.
  const Tensors arguments = fresh_arguments(problem, true);
  const Recording recording(problem.function, arguments);
  for (const RecordedCall* call : recording.calls(Rerun::tracked)) {
    if (std::any_of(call->outputs.begin(), call->outputs.end(), is_narrow_float))
      return check_as_recorded(check, problem, arguments);
  }
  return report;
}

GradcheckReport check_called(Check check, Problem problem) {
  problem.function = accepting_float64(problem);
  problem.narrow = find_narrow(Recording(problem.function, fresh_arguments(problem, true)));
  if (auto careless = find_stride_fault_in_custom_ops(problem, fresh_arguments(problem, true))) return *careless;
  if (!problem.narrow) return check_in_float64(check, problem);
  GradcheckReport report =
      check_narrow(check, problem, [&] { return check_in_float64(check, without_narrow(problem)); });
  const bool is_blurred = report.verdict == GradVerdict::too_noisy || report.verdict == GradVerdict::jump;
  if (!is_blurred || problem.narrow->is_one_kernel) return report;
  // The rounding of the other ops may be what hides the slope, or what looks like a jump.
  GradcheckReport recorded = check_narrow_as_recorded(check, problem, fresh_arguments(problem, true));
  return recorded.undecided() ? report : recorded;
}

GradcheckReport run(Check check, const CheckedFunction& f, const Tensors& inputs, const GradcheckOptions& options) {
  const Autocast exact(DType::float32);
  if (!(options.tolerance >= least_tolerance && options.tolerance <= 1e-2)) {
    fail<ValueError>("gradcheck: the tolerance must be from 1e-6 to 1e-2, not ", options.tolerance);
  }
  if (!(options.effort > 0) || std::isinf(options.effort)) {
    fail<ValueError>("gradcheck: the effort must be finite and above 0, not ", options.effort);
  }
  const GradMode recording(true);
  PrivateStream stream({.seed = options.seed});
  // The points that the checker tries go where the inputs are.
  const auto placed =
      std::find_if(inputs.begin(), inputs.end(), [](const Tensor& x) { return x.defined() && !x.device().is_cpu(); });
  const DefaultDevice device(placed != inputs.end() ? placed->device() : Device());
  Problem problem{f.call, inputs, {}, options};
  for (const Tensor& input : inputs) problem.varied.push_back(is_float(input));
  return f.captures ? check_captured(check, std::move(problem)) : check_called(check, std::move(problem));
}

}  // namespace

GradcheckReport check_first_order(const CheckedFunction& f, const Tensors& inputs, const GradcheckOptions& options) {
  return run(first_order, f, inputs, options);
}

GradcheckReport check_second_order(const CheckedFunction& f, const Tensors& inputs, const GradcheckOptions& options) {
  return run(second_order, f, inputs, options);
}

}  // namespace subgrad::detail
