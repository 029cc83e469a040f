#pragma once

#include <benchmark/benchmark.h>

#include <map>
#include <string>
#include <vector>

#include "workload.hpp"

namespace bench {

/// Google Benchmark's console output, which also keeps each median for a closing table.
/// It expects benchmarks named WORKLOAD/forward|both/subgrad|libtorch, timed in microseconds.
class RatioReporter final : public benchmark::ConsoleReporter {
 public:
  RatioReporter() : ConsoleReporter(OO_None) {}

  void ReportRuns(const std::vector<Run>& runs) override;
  /// Prints, as Markdown, libtorch's time over subgrad's wherever both ran, and the geometric means.
  void print_table(const std::vector<Workload>& workloads) const;

 private:
  std::map<std::string, double> microseconds_;
};

}  // namespace bench
