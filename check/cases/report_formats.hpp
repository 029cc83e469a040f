#pragma once

// A replay's report for programs to read; see docs/replay.md.

#include <subgrad/check/replay.hpp>

namespace subgrad::detail {

/// A suite for each file. A file that could not be used is a test with an `error`.
std::string report_to_junit(const ReplayReport& report);

std::string report_to_json(const ReplayReport& report);

}  // namespace subgrad::detail
