#include <array>
#include <cmath>
#include <cstdio>

#include "ratio_reporter.hpp"

namespace bench {
namespace {

struct Column {
  const char* pass;
  double log_sum = 0;
  int count = 0;
};

void print_blank_cells() { std::printf(" %10s | %10s | %6s |", "", "", ""); }

}  // namespace

void RatioReporter::ReportRuns(const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    if (run.repetitions > 1 && run.aggregate_name != "median") continue;
    microseconds_[run.run_name.function_name] = run.GetAdjustedRealTime();
    ConsoleReporter::ReportRuns({run});
  }
}

void RatioReporter::print_table(const std::vector<Workload>& workloads) const {
  if (microseconds_.empty()) return;
  std::printf(
      "\nMedian microseconds, forward and then with backward. A ratio above 1 means that subgrad is faster.\n\n");
  std::printf("| %-26s |    subgrad |   libtorch |  ratio |    subgrad |   libtorch |  ratio |\n", "Workload");
  std::printf("|---|--:|--:|--:|--:|--:|--:|\n");

  std::array<Column, 2> columns{{{"forward"}, {"both"}}};
  for (const Workload& workload : workloads) {
    const auto first = microseconds_.lower_bound(workload.name + '/');
    if (first == microseconds_.end() || !first->first.starts_with(workload.name + '/')) continue;
    std::printf("| %-26s |", workload.name.c_str());
    for (Column& column : columns) {
      const auto ours = microseconds_.find(workload.name + '/' + column.pass + "/subgrad");
      const auto theirs = microseconds_.find(workload.name + '/' + column.pass + "/libtorch");
      if (ours == microseconds_.end() || theirs == microseconds_.end()) {
        print_blank_cells();
        continue;
      }
      const double ratio = theirs->second / ours->second;
      std::printf(" %10.1f | %10.1f | %6.2f |", ours->second, theirs->second, ratio);
      column.log_sum += std::log(ratio);
      ++column.count;
    }
    std::printf("\n");
  }

  std::printf("| %-26s |", "Geometric mean");
  for (const Column& column : columns) {
    if (column.count == 0) {
      print_blank_cells();
    } else {
      std::printf(" %10s | %10s | %6.2f |", "", "", std::exp(column.log_sum / column.count));
    }
  }
  std::printf("\n");
}

}  // namespace bench
