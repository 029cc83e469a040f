#pragma once

// The list of cases that are expected to fail; see docs/engines.md.

#include <subgrad/check/replay.hpp>

#include <set>

namespace subgrad::detail {

class KnownFailures {
 public:
  explicit KnownFailures(const std::vector<std::string>& lines);

  /// Turns a listed failure into a skip, and marks a case that is listed by its very name and ran without failing.
  void mark(CaseResult& result) const;

 private:
  std::set<std::string> names_;
  std::vector<std::string> patterns_;
};

/// The text of a list, which is `old` without the lines of the cases that no longer fail, and with one for each
/// failure. Comments stay, and so do the lines of cases that did not run.
std::string updated_known_failures(std::string_view old, const ReplayReport& report);

}  // namespace subgrad::detail
