#pragma once

// What replay, gradcheck and fuzz do with their results.

#include <subgrad/io/atomic_file.hpp>

#include "commands.hpp"

namespace subgrad::cli {

/// Prints a case with a word for its outcome. One that simply passed is left out, unless it is wanted `anyway`.
void print_case(const CaseResult& result, bool anyway = false);

/// Its files are opened first, so that a wrong path does not cost the whole run.
class Reports {
 public:
  Reports(ReportArguments arguments, const EngineArguments& engine, const char* title);

  const std::vector<std::string>& known_failures() const { return known_failures_; }

  /// Makes an update of the list only add to it, for a search that may just not have met a failure.
  void keep_known_failures() { keeps_all_ = true; }

  /// Prints the summary or the JSON, and writes the files.
  ExitCode finish(const ReplayReport& report, const std::string& summary);

 private:
  ReportArguments arguments_;
  const char* title_;
  bool keeps_all_ = false;
  std::vector<std::string> known_failures_;
  std::string old_list_;
  std::optional<detail::AtomicFile> junit_;
  std::optional<detail::AtomicFile> list_;
};

}  // namespace subgrad::cli
