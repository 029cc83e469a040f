#include <subgrad/check/cases/case_paths.hpp>
#include <subgrad/check/replay.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/graph/json.hpp>

#include <algorithm>
#include <chrono>
#include <ostream>

namespace subgrad {

using detail::text;

ReplayReport replay(const std::vector<std::string>& paths, const ReplayOptions& options) {
  const DefaultDevice chosen(options.device.value_or(detail::current_device));
  ReplayReport report;
  const auto visit = [&](const std::string& file, const std::string& name, detail::FunctionRef<CaseResult()> run_it) {
    if (!detail::is_selected(options.filters, file, name)) return;
    const auto start = std::chrono::steady_clock::now();
    CaseResult& result =
        report.cases.emplace_back(options.list_only ? CaseResult{file, name, {}, "only listed"} : run_it());
    result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (options.on_case) options.on_case(result);
  };
  const auto run = [&](const CaseFile& file) {
    for (size_t i = 0; i < file.size(); ++i) visit(file.path(), file.name(i), [&] { return file.run(i); });
  };
  const auto refuse = [&](const std::string& message) {
    report.errors.push_back(message);
    if (options.on_error) options.on_error(message);
  };
  const auto run_onnx = [&](const std::string& folder) {
    const CaseResult skipped{folder, detail::onnx_test_name(folder), {}, "this program was built without ONNX"};
    visit(folder, skipped.name,
          [&] { return options.onnx != nullptr ? options.onnx(folder, options.limits) : skipped; });
  };
  detail::for_each_case_file(paths, options.limits, run, refuse, run_onnx);
  return report;
}

size_t ReplayReport::failed_count() const { return std::ranges::count_if(cases, &CaseResult::failed); }

size_t ReplayReport::skipped_count() const { return std::ranges::count_if(cases, &CaseResult::skipped); }

std::string ReplayReport::summary() const {
  const size_t skipped = skipped_count();
  return text(passed_count(), " passed, ", failed_count(), " failed",
              skipped > 0 ? text(", ", skipped, " skipped") : "");
}

std::ostream& operator<<(std::ostream& out, const CaseResult& result) {
  out << result.file << ": case " << detail::json_string(result.name);
  for (const std::string& failure : result.failures) out << "\n  " << failure;
  if (result.skipped()) out << "\n  skipped: " << result.skip_reason;
  return out;
}

std::ostream& operator<<(std::ostream& out, const ReplayReport& report) {
  for (const std::string& error : report.errors) out << error << '\n';
  for (const CaseResult& result : report.cases) {
    if (!result.passed()) out << result << '\n';
  }
  return out << report.summary();
}

}  // namespace subgrad
