#pragma once

#include <map>
#include <optional>

#include "suites.hpp"

namespace bench {

/// What was measured for one workload.
struct Row {
  std::string name;
  std::map<std::pair<Pass, Runner>, double> microseconds = {};
  std::map<Runner, double> peak_megabytes = {};
  /// Why nothing was, if so.
  std::string failure = {};

  std::optional<double> time(Pass pass, Runner runner) const;
  /// The faster peer's time over ours, which is the compiled one if there is one.
  std::optional<double> ratio(Pass pass) const;
};

/// Checks that the runners agree, then times them by turns, `rounds` times over, and keeps the medians.
Row measure(const Suite& suite, const Workload& workload, int rounds);

/// How far the resident memory of this process rises over a few passes. `measure` asks a fresh process for it.
double own_peak_megabytes(Runner runner, const Workload& workload);

}  // namespace bench
