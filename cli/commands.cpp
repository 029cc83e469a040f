#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/base/version.hpp>

#include <iostream>

#include "commands.hpp"
#include "terminal.hpp"

namespace subgrad::cli {
namespace {

void print_case(const CaseResult& result) {
  if (result.passed()) return;
  std::cout << (result.failed() ? coloured("FAILED", Colour::red) : "SKIPPED") << ' ' << result << '\n' << std::flush;
}

}  // namespace

ExitCode replay_command(const std::vector<std::string>& paths, const CaseLimits& limits) {
  const ReplayReport report = replay(paths, {.limits = limits, .on_case = print_case, .on_error = print_error});
  if (report.cases.empty() && report.errors.empty()) print_error("no case was found");
  std::cout << coloured(report.summary(), report.passed() ? Colour::green : Colour::red) << '\n';
  if (report.cases.size() == report.skipped_count() || !report.errors.empty()) return bad_input;
  return report.passed() ? success : check_failed;
}

ExitCode info_command() {
  std::cout << "version: " << version() << "\nisa: " << name_of(active_isa()) << "\nthreads: " << num_threads() << '\n';
  return success;
}

}  // namespace subgrad::cli
