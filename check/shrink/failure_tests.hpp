#pragma once

// What it means for a case to fail, for the shrinker.

#include <subgrad/check/cases/held_case.hpp>

#include <functional>
#include <optional>

namespace subgrad::detail {

/// Two findings are the same failure if their `kind` and `place` are equal.
struct Finding {
  std::string kind;
  /// The first output of the step at fault, if one is known. Steps keep their names as a case shrinks.
  std::string place;
  /// For people; it follows "The case".
  std::string description;
  /// The case to write in place of the tested one, if a replay needs other expected values to show the failure.
  std::optional<HeldCase> reproducer = std::nullopt;
};

/// It is given a case that expects what it computed, and the run that computed it.
using FailureTest = std::function<std::optional<Finding>(const HeldCase&, const Evaluation&)>;

/// `throws`, `nan`, `gradcheck` or `float64`. Any other name is a `ValueError`. With an `engine`, `gradcheck` checks
/// that, and the others are refused.
FailureTest built_in_test(std::string_view name, const CaseLimits& limits, Engine* engine = nullptr);

/// A case fails if the judge finds `engine` wrong on it. With a `name`, only a remark of that name counts, whatever its
/// weight. For a hang it then waits less long than the engine's timeout, so the result has to be confirmed.
FailureTest engine_test(Engine& engine, const JudgeOptions& judging, std::string name = {});

}  // namespace subgrad::detail
