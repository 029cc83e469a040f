#pragma once

#include "suites.hpp"

namespace bench {

/// Prints what each workload would ask of an H100, and leaves the hot kernels in `folder` for machine_code.py. Returns
/// whether no pass waits, leaves multiprocessors idle or moves too many bytes.
bool dry_run(const std::vector<Suite>& suites, const std::string& folder);

}  // namespace bench
