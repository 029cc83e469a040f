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
};

/// It is given a case that expects what it computed, and the run that computed it.
using FailureTest = std::function<std::optional<Finding>(const HeldCase&, const Evaluation&)>;

/// `throws`, `nan`, `gradcheck` or `float64`. Any other name is a `ValueError`.
FailureTest built_in_test(std::string_view name, const CaseLimits& limits);

}  // namespace subgrad::detail
