#include <subgrad/check/cases/case_schema.hpp>
#include <subgrad/check/cases/report_formats.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/base/version.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/io/atomic_file.hpp>

#include <iostream>

#include "commands.hpp"
#include "onnx_support.hpp"
#include "terminal.hpp"

namespace subgrad::cli {
namespace {

void print_case(const CaseResult& result) {
  if (result.passed()) return;
  std::cout << (result.failed() ? coloured("FAILED", Colour::red) : "SKIPPED") << ' ' << result << '\n' << std::flush;
}

void print_name(const CaseResult& result) { std::cout << CaseResult{result.file, result.name} << '\n'; }

}  // namespace

ExitCode replay_command(const ReplayArguments& arguments) {
  // In `--junit *.json` the first case file would be taken for the report.
  if (detail::lower_case(arguments.junit_file).ends_with(".json")) {
    throw ValueError("--junit " + arguments.junit_file + " would replace a case file; name the report like report.xml");
  }
  // Opened first, so that a wrong path does not cost the whole run.
  std::optional<detail::AtomicFile> junit;
  if (!arguments.junit_file.empty()) junit.emplace("--junit", arguments.junit_file);

  ReplayOptions options = arguments.options;
  if (!arguments.json) options.on_case = options.list_only ? print_name : print_case;
  options.on_error = print_error;
  options.onnx = onnx_runner;
  ReplayReport report = replay(arguments.paths, options);
  const bool has_run = report.cases.size() > (options.list_only ? 0 : report.skipped_count());
  if (!has_run && report.errors.empty()) {
    print_error(report.errors.emplace_back(!report.cases.empty()     ? "every case was skipped"
                                           : options.filters.empty() ? "no case was found"
                                                                     : "no case matches the filter"));
  }

  if (arguments.json) {
    std::cout << detail::report_to_json(report);
  } else if (!options.list_only) {
    std::cout << coloured(report.summary(), report.passed() ? Colour::green : Colour::red) << '\n';
  }
  if (junit) {
    junit->write(detail::report_to_junit(report));
    junit->commit();
  }
  return !report.errors.empty() ? bad_input : report.failed_count() > 0 ? check_failed : success;
}

ExitCode schema_command() {
  std::cout << detail::case_schema();
  return success;
}

ExitCode info_command() {
  std::cout << "version: " << version() << "\nisa: " << name_of(active_isa()) << "\nthreads: " << num_threads() << '\n';
  for (const Device device : devices()) std::cout << "device: " << device << " (" << device.description() << ")\n";
  return success;
}

}  // namespace subgrad::cli
