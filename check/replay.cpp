#include <subgrad/check/cases/case_paths.hpp>
#include <subgrad/check/cases/known_failures.hpp>
#include <subgrad/check/cases/report_formats.hpp>
#include <subgrad/check/replay.hpp>
#include <subgrad/core/base/stopwatch.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/graph/json.hpp>

#include <algorithm>
#include <ostream>

namespace subgrad {

using detail::text;

ReplayReport replay(const std::vector<std::string>& paths, const ReplayOptions& options) {
  const DefaultDevice chosen(options.device.value_or(detail::current_device));
  const detail::KnownFailures known(options.known_failures);
  ReplayReport report;
  const auto visit = [&](const std::string& file, const std::string& name, detail::FunctionRef<CaseResult()> run_it) {
    if (!detail::is_selected(options.filters, file, name)) return;
    const detail::Stopwatch clock;
    CaseResult& result =
        report.cases.emplace_back(options.list_only ? CaseResult{file, name, {}, "only listed"} : run_it());
    result.seconds = clock.seconds();
    known.mark(result);
    if (options.on_case) options.on_case(result);
  };
  const auto run = [&](const CaseFile& file) {
    for (size_t i = 0; i < file.size(); ++i) {
      visit(file.path(), file.name(i),
            [&] { return options.engine != nullptr ? file.run(i, *options.engine, options.judging) : file.run(i); });
    }
  };
  const auto refuse = [&](const std::string& message) {
    report.errors.push_back(message);
    if (options.on_error) options.on_error(message);
  };
  const auto run_onnx = [&](const std::string& folder) {
    const CaseResult skipped{
        folder,
        detail::onnx_test_name(folder),
        {},
        options.engine != nullptr ? "ONNX test folders run on subgrad only" : "this program was built without ONNX"};
    const bool can_run = options.onnx != nullptr && options.engine == nullptr;
    visit(folder, skipped.name, [&] { return can_run ? options.onnx(folder, options.limits) : skipped; });
  };
  detail::for_each_case_file(paths, options.limits, run, refuse, run_onnx);
  return report;
}

size_t ReplayReport::failed_count() const { return std::ranges::count_if(cases, &CaseResult::failed); }

size_t ReplayReport::skipped_count() const { return std::ranges::count_if(cases, &CaseResult::skipped); }

size_t ReplayReport::marked_count(CaseMark mark) const { return std::ranges::count(cases, mark, &CaseResult::mark); }

bool ReplayReport::has_run() const {
  return std::ranges::any_of(
      cases, [](const CaseResult& result) { return !result.skipped() || result.mark != CaseMark::none; });
}

std::string ReplayReport::summary() const {
  return text(passed_count(), " passed, ", failed_count(), " failed", detail::summary_of_marks(*this, false));
}

std::ostream& operator<<(std::ostream& out, const CaseResult& result) {
  out << result.file << ": case " << detail::json_string(result.name);
  for (const std::string& failure : result.failures) out << "\n  " << failure;
  if (result.skipped()) out << "\n  " << (result.mark == CaseMark::none ? "skipped: " : "") << result.skip_reason;
  for (const std::string& note : result.notes) out << "\n  " << note;
  return out;
}

std::ostream& operator<<(std::ostream& out, const ReplayReport& report) {
  for (const std::string& error : report.errors) out << error << '\n';
  for (const CaseResult& result : report.cases) {
    if (!result.passed() || result.mark != CaseMark::none) out << result << '\n';
  }
  return out << report.summary();
}

}  // namespace subgrad
