#pragma once

#include <subgrad/check/cases/held_case.hpp>

namespace subgrad::detail {

using Tensors = std::vector<Tensor>;

/// One step by itself, with the tensors that it meets. No attribute comes from a tensor.
struct StepCall {
  Step step;
  /// Undefined where the step leaves one out.
  Tensors inputs;
  /// A gradient for each result, or an undefined tensor for one that is not differentiated.
  Tensors upstream = {};

  const OpRow& row() const { return step_op(step.op); }
};

struct Outcome {
  Tensors results;
  /// One for each input; undefined for one that is not floating, and for all if no result is differentiated.
  Tensors gradients;
};

inline bool is_float_tensor(const Tensor& x) { return x.defined() && is_floating(x.dtype()); }

/// What subgrad gives. With `create_graph`, ops take their composed rule.
Outcome run(const StepCall& call, bool create_graph = false);

/// The same call on dense copies, and in float64 if floats come into it or it `gives_floats`.
StepCall widened(StepCall call, bool gives_floats);

/// For a call whose inputs have new values, which can change the size of a result: drops the upstream gradients if they
/// no longer fit, and returns whether it did.
bool drop_unfit_upstream(StepCall& call);

/// The step on inputs that are named as in its row, so that one which it reads twice has two gradients. It expects
/// nothing.
HeldCase case_of(const StepCall& call);

/// As `cumsum(float32[3, 6], axis = 1, reverse = true)`, without the attributes that are at their defaults.
std::string signature_of(const StepCall& call);

/// The largest finite magnitude among the elements; 0 for an undefined tensor.
double magnitude(const Tensor& x);

}  // namespace subgrad::detail
