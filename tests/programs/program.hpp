#pragma once

// Seeded random programs over the op table: ops and views of every dtype, on ties, zeros, NaNs and infinities.

#include <subgrad/graph/execute.hpp>

#include <map>

#include "support/gradients.hpp"
#include "support/inputs.hpp"

namespace subgrad::test {

/// One step by itself, on the very views that it meets in its program.
struct StepCall {
  detail::Step step;
  /// Undefined where the step leaves one out.
  Tensors inputs;
  /// A gradient for each result, or an undefined tensor for one that is not floating.
  Tensors upstream = {};
};

struct Outcome {
  Tensors results;
  /// One for each input; undefined for one that is not floating, and for all if no result is tracked.
  Tensors gradients;
};

/// With `create_graph`, ops take their composed rule.
Outcome run(const StepCall& call, bool create_graph = false);

struct Program {
  explicit Program(uint64_t seed);

  /// Runs the steps, with the floating inputs as variables, and gives every value.
  detail::Values run() const;

  std::map<std::string, Tensor> inputs;
  std::vector<StepCall> calls;
  /// The steps that were drawn and threw, with the kind of error as a case file states it.
  std::vector<std::pair<StepCall, std::string>> refused;
};

std::ostream& operator<<(std::ostream& out, const StepCall& call);

/// The largest finite magnitude among the elements; 0 for an undefined tensor.
double magnitude(const Tensor& x);

/// `SUBGRAD_PROGRAMS` is a count of seeds from 0, or a range such as `500-599`.
std::vector<uint64_t> program_seeds(uint64_t default_count);

}  // namespace subgrad::test
