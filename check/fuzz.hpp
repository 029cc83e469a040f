#pragma once

// Looks for an engine's faults with random calls and programs; see docs/fuzzing.md.

#include <subgrad/check/replay.hpp>

namespace subgrad {

struct FuzzCounts {
  /// Single calls and programs.
  int64_t cases = 0;
  /// The steps whose values were judged, and those of them whose gradients were too.
  int64_t steps = 0;
  int64_t gradients = 0;
  /// The kinds of failure that are not known ones.
  int64_t failures = 0;
  double seconds = 0;
};

struct FuzzOptions {
  /// It stops after this many cases, or this long, whichever comes first.
  int64_t cases = 1000;
  double seconds = 600;
  /// The same seed draws the same cases for the same engine.
  uint64_t seed = 0;
  /// If there are any, only these ops and these dtypes are drawn.
  std::vector<std::string> ops = {};
  std::vector<DType> dtypes = {};
  /// Where each failure is written, as a case file and a report. It is made if need be. Without one, nothing is.
  std::string folder = {};
  /// What differs by convention fails, and so does a subgradient other than that of the step's tie rule.
  bool strict = false;
  /// As for `replay`, by names such as `cumsum: wrong gradient`. These are neither shrunk nor written.
  std::vector<std::string> known_failures = {};
  /// Called after each case, and with each new failure once it is shrunk.
  std::function<void(const FuzzCounts&)> on_progress = {};
  std::function<void(const CaseResult&)> on_failure = {};
  /// Once this is set, it writes what it has found, and returns.
  const std::atomic<bool>* interrupted = nullptr;
};

/// Its cases are one for each kind of failure or convention, and one for each op that has no failure.
struct FuzzReport : ReplayReport {
  FuzzCounts counts = {};
};

/// An op that is unknown, random or that the engine lacks is a `ValueError`.
FuzzReport fuzz(Engine& engine, const FuzzOptions& options = {});

}  // namespace subgrad
