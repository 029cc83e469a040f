#include <subgrad/check/cases/case.hpp>
#include <subgrad/check/cases/known_failures.hpp>
#include <subgrad/check/cases/report_formats.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/base/words.hpp>

#include <filesystem>
#include <iostream>

#include "reports.hpp"
#include "terminal.hpp"

namespace subgrad::cli {

namespace {

void require_harmless(const std::string& flag, const std::string& path, const std::vector<std::string>& inputs) {
  // In `--junit *.json` the first case file would be taken for the report.
  if (detail::lower_case(path).ends_with(".json"))
    throw ValueError(flag + path + " would replace a case file; name it like report.xml or known.txt");
  for (const std::string& input : inputs) {
    std::error_code absent;
    if (std::filesystem::equivalent(detail::to_path(path), detail::to_path(input), absent) ||
        (!path.empty() && path == input))
      throw ValueError(flag + path + " would replace a file that this run reads; choose another name");
  }
}

}  // namespace

void print_case(const CaseResult& result, bool anyway) {
  constexpr const char* marks[] = {"", "DIFFERS", "KNOWN", "MENDED"};
  std::string label = marks[static_cast<size_t>(result.mark)];
  if (label.empty()) {
    if (result.passed() && !anyway) return;
    label = result.failed()   ? coloured("FAILED", Colour::red)
            : result.passed() ? coloured("PASSED", Colour::green)
                              : "SKIPPED";
  }
  std::cout << label << ' ' << result << '\n' << std::flush;
}

Reports::Reports(ReportArguments arguments, const EngineArguments& engine, const char* title)
    : arguments_(std::move(arguments)), title_(title) {
  std::vector<std::string> inputs = engine.command;
  inputs.push_back(engine.name);
  if (arguments_.updates_known_failures) require_harmless("--known-failures ", arguments_.known_failures, inputs);
  inputs.push_back(arguments_.known_failures);
  require_harmless("--junit ", arguments_.junit_file, inputs);
  if (!arguments_.junit_file.empty()) junit_.emplace("--junit", arguments_.junit_file);
  const std::string& path = arguments_.known_failures;
  if (arguments_.updates_known_failures) list_.emplace("--known-failures", path);
  if (path.empty() || (list_ && !std::filesystem::exists(detail::to_path(path)))) return;
  known_failures_ = read_known_failures(path);
  if (list_) old_list_ = detail::read_up_to(path, INT64_MAX);
}

ExitCode Reports::finish(const ReplayReport& report, const std::string& summary) {
  if (arguments_.json) {
    std::cout << detail::report_to_json(report);
  } else if (!summary.empty()) {
    std::cout << coloured(summary, report.passed() ? Colour::green : Colour::red) << '\n';
  }
  if (junit_) {
    junit_->write(detail::report_to_junit(report, title_));
    junit_->commit();
  }
  if (list_) {
    ReplayReport counted = report;
    if (keeps_all_)
      std::erase_if(counted.cases, [](const CaseResult& result) { return result.mark == CaseMark::now_passes; });
    list_->write(detail::updated_known_failures(old_list_, counted));
    list_->commit();
  }
  return !report.errors.empty() ? bad_input : report.failed_count() > 0 && !list_ ? check_failed : success;
}

}  // namespace subgrad::cli
