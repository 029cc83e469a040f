#pragma once

#include "side.hpp"

namespace bench {

/// The rows of one table, and who runs them.
struct Suite {
  std::string name;
  std::string title;
  std::vector<Workload> workloads;
  std::vector<Runner> runners;
  bool measures_memory = false;
};

// The rows that speed is judged on.
std::vector<Suite> cpu_suites();
std::vector<Suite> device_suites();

/// A suite of one workload of the user's, run by everyone who can.
Suite suite_of(const Workload& workload);

}  // namespace bench
