#pragma once

// A replay's report for programs to read; see docs/replay.md.

#include <subgrad/check/replay.hpp>

namespace subgrad::detail {

/// A suite for each file. A file that could not be used is a test with an `error`.
std::string report_to_junit(const ReplayReport& report, std::string_view title = "subgrad replay");

std::string report_to_json(const ReplayReport& report);

/// The end of a summary, as `, 2 known failures, 1 skipped`. A count of 0 is left out, but for one of `always_skipped`.
std::string summary_of_marks(const ReplayReport& report, bool always_skipped);

}  // namespace subgrad::detail
