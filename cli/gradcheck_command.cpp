#include <subgrad/check/cases/case_paths.hpp>
#include <subgrad/check/cases/known_failures.hpp>
#include <subgrad/check/cases/report_formats.hpp>
#include <subgrad/check/engines/faults.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/stopwatch.hpp>

#include <iostream>

#include "engines.hpp"
#include "reports.hpp"
#include "terminal.hpp"

namespace subgrad::cli {
namespace {

using detail::text;

struct CheckedCase {
  CaseResult result;
  bool is_undecided = false;
  bool has_gradient = true;
};

CheckedCase check_case(const CaseFile& file, size_t index, Engine* engine, const GradcheckOptions& options) {
  CheckedCase checked{{file.path(), file.name(index)}};
  CaseResult& result = checked.result;
  const detail::Stopwatch clock;
  try {
    const std::optional<GradcheckReport> report =
        engine != nullptr ? file.gradcheck(index, *engine, options) : file.gradcheck(index, options);
    checked.has_gradient = report.has_value();
    checked.is_undecided = report && report->undecided();
    if (report) (report->passed() ? result.notes : result.failures).push_back(text(*report));
    if (!report) result.skip_reason = "it has no gradient to check";
  } catch (const detail::Interrupted&) {
    throw;
  } catch (const UnsupportedError& reason) {
    result.skip_reason = reason.what();
  } catch (const std::exception& error) {
    result.failures.emplace_back(error.what());
  }
  result.seconds = clock.seconds();
  return checked;
}

}  // namespace

ExitCode gradcheck_command(const GradcheckArguments& arguments) {
  Reports reports(arguments.report, arguments.engine, "subgrad gradcheck");
  const detail::KnownFailures known(reports.known_failures());
  const std::shared_ptr<Engine> engine = start_engine(arguments.engine);
  ReplayReport report;
  size_t undecided = 0;
  const auto check = [&](const CaseFile& file) {
    for (size_t i = 0; i < file.size(); ++i) {
      if (!detail::is_selected(arguments.filters, file.path(), file.name(i))) continue;
      const CheckedCase checked = check_case(file, i, engine.get(), arguments.options);
      CaseResult& result = report.cases.emplace_back(checked.result);
      known.mark(result);
      const bool is_undecided = checked.is_undecided && result.failed();
      undecided += is_undecided ? 1 : 0;
      if (arguments.report.json || !checked.has_gradient) continue;
      if (is_undecided) std::cout << coloured("UNDECIDED", Colour::red) << ' ' << result << '\n' << std::flush;
      if (!is_undecided) print_case(result, arguments.verbose);
    }
  };
  const auto refuse = [&](const std::string& message) { print_error(report.errors.emplace_back(message)); };
  detail::for_each_case_file(arguments.paths, arguments.limits, check, refuse);
  if (report.errors.empty() && !report.has_run()) {
    refuse(arguments.filters.empty() || !report.cases.empty() ? "no case has a gradient to check"
                                                              : "no case matches the filter");
  }
  return reports.finish(report, text(report.passed_count(), " passed, ", report.failed_count() - undecided, " failed, ",
                                     undecided, " undecided", detail::summary_of_marks(report, true)));
}

}  // namespace subgrad::cli
