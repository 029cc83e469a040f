#pragma once

// What the judge knows of each op beyond its row: how it may round, and on what engines differ. An op that is not
// listed has no trait, and rounds as a function does if it is one, or else as a sum.

#include <subgrad/check/judge/step_call.hpp>

namespace subgrad::detail {

/// How far an op's values may be from the exact ones.
enum class Rounding : uint8_t {
  none,       ///< it moves or selects elements
  pointwise,  ///< a few steps of the dtype at each element
  blended,    ///< terms may cancel, so the error goes with their size
};

Rounding rounding_of(const OpRow& row);

enum class Trait : uint8_t {
  compares,        ///< it orders elements, so it has to decide what a NaN and a -0 mean
  composite,       ///< engines build it of several steps, between which an infinity can turn into a NaN
  has_identity,    ///< all engines agree on what it makes of no elements
  log_domain,      ///< it exists to take elements of any size
  multiplies,      ///< its partial products can leave the range
  divides,         ///< it jumps where a quotient is whole
  absolute_value,  ///< its usual formula adds to 1, so small results are right only next to 1
  absolute_slope,  ///< likewise for its gradient
  kinked,          ///< it has a kink that is no tie among elements
};

bool has_trait(std::string_view op, Trait trait);

/// The most terms that are added up for one element of `result`.
double terms_of(const StepCall& call, const Tensor& result);

/// Whether the terms are whole numbers whose sums `result` holds, so that no order of adding them rounds.
bool adds_exactly(const StepCall& call, const Tensor& result);

/// The size of the terms that cancel in the op's usual formula, though its conditioning does not show them.
double hidden_result_terms(const StepCall& call);
/// The same in its gradients, for upstream gradients of 1.
double hidden_gradient_terms(const StepCall& call);

/// By how much a norm layer scales its input up, and the rounding errors with it. It is at least 1.
double gain_of(const StepCall& call);

}  // namespace subgrad::detail
