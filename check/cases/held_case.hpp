#pragma once

// A case whose tensors are in memory, and its one evaluator, which replay, the recorder, the shrinker, the generator
// and the engines in this process use.

#include <subgrad/check/cases/case.hpp>
#include <subgrad/graph/execute.hpp>

#include <exception>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace subgrad::detail {

using TensorsByName = std::map<std::string, Tensor>;

struct HeldCase {
  std::string name = {};
  std::string note = {};
  TensorsByName inputs = {};
  std::vector<Step> steps = {};
  TensorsByName expected = {};
  TensorsByName grad_outputs = {};
  /// Its names are the inputs to differentiate. The tensors may be undefined until `expect` sets them.
  TensorsByName expected_grads = {};
  Tolerance tolerance = {};
  std::string error = {};
};

/// Builds the inputs and upstream gradients of `test`, and leaves out what it expects.
HeldCase hold(const Case& test);
/// Likewise, and says in `stage` what it is building, for the message if that throws.
HeldCase hold(const Case& test, std::string& stage);

/// The gradient that the rule of a step gave to a value that it read.
struct GradientFlow {
  size_t step;
  std::string name;
  Tensor gradient;
};

/// All that one run of a case computed, up to the error if it threw.
struct Evaluation {
  Values values;
  /// The upstream gradients, in the dtypes of their results, and with the default of ones spelled out.
  TensorsByName seeds;
  /// In the order of the sweep.
  std::vector<GradientFlow> flows;
  TensorsByName gradients;
  /// How many steps ended. If all did, an error is from the backward pass.
  size_t steps_run = 0;
  /// What ran last, such as `steps[2]` or `backward`.
  std::string stage;
  /// The message, and the kind as a case states it. An error that no case may expect has no kind.
  std::string error;
  std::string error_kind;
  std::exception_ptr exception;
};

/// Runs a step on the values, and adds its outputs to them.
using StepRunner = std::function<void(const Step&, Values&)>;

struct EvaluationOptions {
  /// Widens every floating value.
  bool in_float64 = false;
  /// Whether `flows` is filled in, which keeps every gradient of the sweep in memory.
  bool keeps_flows = true;
  /// In place of `run_step`.
  StepRunner runner = {};
};

/// Runs the steps and the backward pass on the current device. It draws the same random numbers whatever ran before.
Evaluation evaluate(const HeldCase& test, const CaseLimits& limits, const EvaluationOptions& options = {});
/// The same within the caller's `Budget`.
Evaluation evaluate_in_budget(const HeldCase& test, const EvaluationOptions& options = {});

/// Makes `test` expect what it computed: its final results and gradients, or its kind of error.
void expect(HeldCase& test, const Evaluation& evaluation);

}  // namespace subgrad::detail
