#pragma once

// One case of a case file: what the reader gives and the runner takes.

#include <subgrad/check/compare.hpp>
#include <subgrad/check/replay.hpp>
#include <subgrad/graph/step.hpp>
#include <subgrad/graph/tensor_json.hpp>

#include <map>
#include <set>
#include <string>
#include <vector>

namespace subgrad::detail {

using NamedLiterals = std::map<std::string, TensorLiteral>;

/// It is valid while the document that it was read from lives.
struct Case {
  std::string name;
  NamedLiterals inputs;
  /// The inputs that are differentiated, by `expected_grads` or by a `grad` step.
  std::set<std::string> tracked;
  std::vector<Step> steps;
  NamedLiterals expected;
  NamedLiterals grad_outputs;
  NamedLiterals expected_grads;
  Tolerance tolerance;
  /// The kind of error that it must throw, or empty.
  std::string error;
};

/// Reads and checks a whole case file, and allocates no tensor. Anything invalid is an `IoError`.
/// Without `files`, its tensors cannot refer to any.
std::vector<Case> read_cases(JsonValue file, const CaseLimits& limits, TensorFiles* files = nullptr);

/// The parts of that reader which grid files share. `keys` are all that the top level may have.
void check_header(JsonValue file, const Names& keys);
Tolerance read_tolerance(JsonValue json);

/// Stops soon after `limit` bytes. The size is not asked for first, since a pipe has none.
std::string read_up_to(const std::string& path, int64_t limit);

/// The name of its kind in a case file, or empty if no case may expect it.
std::string_view error_kind(const std::exception& error);

/// Its message, which says so if it is not one that subgrad means to throw.
std::string error_text(const std::exception& error);

/// The results that no later step takes as an input.
std::set<std::string> final_results(const std::vector<Step>& steps);

/// Runs a case, and returns a line for each way in which it failed.
std::vector<std::string> run_case(const Case& test, const CaseLimits& limits);

/// Holds the values and gradients that `test` expects against those given, and returns a line for each that differs.
/// One that is not given is passed over.
std::vector<std::string> differences(const Case& test, const std::map<std::string, Tensor>& values,
                                     const std::map<std::string, Tensor>& gradients);

/// The same as `run_case` on an engine. The result has no file and no name.
CaseResult run_case_on(Engine& engine, const Case& test, const CaseLimits& limits, const JudgeOptions& judging);

/// Checks the gradients of a case's steps, on `engine` if there is one; nothing if it has none to check.
std::optional<GradcheckReport> gradcheck_case(const Case& test, const CaseLimits& limits,
                                              const GradcheckOptions& options, Engine* engine = nullptr);

}  // namespace subgrad::detail
