#pragma once

// Seeded random programs over the op table: ops and views of every dtype, on ties, zeros, NaNs and infinities.

#include <subgrad/check/fuzz/draw.hpp>
#include <subgrad/check/judge/step_call.hpp>

namespace subgrad::detail {

/// Every op that draws no random numbers.
const std::vector<const OpRow*>& fuzzable_ops();

struct ProgramOptions {
  /// Neither list is empty.
  std::vector<const OpRow*> ops = fuzzable_ops();
  std::vector<DType> dtypes = {all_dtypes.begin(), all_dtypes.end()};
  /// For the judge of engines: `Hard` values too, more long axes, and only calls that have a subgradient. Otherwise
  /// floats stay below 256, so that one tolerance suits a whole tensor.
  bool is_hard = false;
  bool is_one_step = false;
  /// The kind that most inputs of a hard program get, since faults lie where two such values meet.
  std::optional<Hard> theme = std::nullopt;
  /// Whether to draw the op on a tensor of that dtype.
  std::function<bool(const OpRow&, DType)> allows = {};
};

/// It may have no step, if every call that was drawn was refused.
struct Program {
  /// The first op goes by turns with the seed, so that few programs cover the table.
  explicit Program(uint64_t seed, const ProgramOptions& options = {});

  /// Runs the steps, with the floating inputs as variables, and gives every value.
  Values run() const;
  /// With an upstream gradient for every result that has one. It expects nothing.
  HeldCase as_case() const;

  TensorsByName inputs;
  std::vector<StepCall> calls;
  /// The steps that were drawn and threw, with the kind of error as a case file states it.
  std::vector<std::pair<StepCall, std::string>> refused;
};

}  // namespace subgrad::detail
