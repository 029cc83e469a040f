#pragma once

// A case whose tensors are in memory: what the recorder, the shrinker and the generator make, run and write.

#include <subgrad/check/cases/case.hpp>
#include <subgrad/graph/execute.hpp>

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
  /// The message, and the kind as a case states it. An error that no case may expect has no kind.
  std::string error;
  std::string error_kind;
};

enum class Precision : uint8_t { as_stated, float64 };

/// Runs the steps and the backward pass as replay does.
Evaluation evaluate(const HeldCase& test, const CaseLimits& limits, Precision precision = Precision::as_stated);
/// The same within the caller's `Budget`.
Evaluation evaluate_in_budget(const HeldCase& test, Precision precision = Precision::as_stated);

/// Makes `test` expect what it computed: its final results and gradients, or its kind of error.
void expect(HeldCase& test, const Evaluation& evaluation);

}  // namespace subgrad::detail
