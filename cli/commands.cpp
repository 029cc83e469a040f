#include <subgrad/check/cases/case_schema.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/base/version.hpp>
#include <subgrad/core/base/words.hpp>

#include <algorithm>
#include <iostream>

#include "engines.hpp"
#include "onnx_support.hpp"
#include "reports.hpp"
#include "terminal.hpp"

namespace subgrad::cli {
namespace {

void print_name(const CaseResult& result) { std::cout << CaseResult{result.file, result.name} << '\n'; }

void explain_idleness(ReplayReport& report, const ReplayOptions& options) {
  if (!report.errors.empty()) return;
  print_error(report.errors.emplace_back(!report.cases.empty()     ? "every case was skipped"
                                         : options.filters.empty() ? "no case was found"
                                                                   : "no case matches the filter"));
}

}  // namespace

DType dtype_argument(const std::string& name) { return *Attrs{{"dtype", name}}.optional_dtype(); }

ExitCode replay_command(const ReplayArguments& arguments) {
  Reports reports(arguments.report, arguments.engine, "subgrad replay");
  ReplayOptions options = arguments.options;
  const std::shared_ptr<Engine> engine = options.list_only ? nullptr : start_engine(arguments.engine);
  if (!engine && !options.list_only && (options.judging.strict || options.judging.any_subgradient))
    throw ValueError("--strict and --any-subgradient need an engine; for subgrad's own kernels add --engine subgrad");
  options.engine = engine.get();
  options.known_failures = reports.known_failures();
  options.on_case = [&](const CaseResult& result) {
    // A tie rule is told of, and the other notes of a case that passes only on request.
    const auto is_rule = [](const std::string& note) { return note.find(" follows ") != std::string::npos; };
    if (options.list_only) return print_name(result);
    print_case(result, arguments.verbose || std::ranges::any_of(result.notes, is_rule));
  };
  if (arguments.report.json) options.on_case = {};
  options.on_error = print_error;
  options.onnx = onnx_runner;
  ReplayReport report = replay(arguments.paths, options);
  if (options.list_only ? report.cases.empty() : !report.has_run()) explain_idleness(report, options);
  const auto lacks_gradients = [](const CaseResult& result) {
    return result.passed() &&
           std::ranges::any_of(result.notes, [](const std::string& note) { return note.starts_with("its gradients"); });
  };
  const auto unchecked = std::ranges::count_if(report.cases, lacks_gradients);
  const std::string remark =
      unchecked > 0 ? detail::text("the engine gave no gradients in ", unchecked, " of the cases that passed\n") : "";
  return reports.finish(report, options.list_only ? "" : remark + report.summary());
}

ExitCode export_command(const ExportArguments& arguments) {
  ReplayOptions options = arguments.options;
  options.on_case = [](const CaseResult& result) { print_case(result); };
  options.on_error = print_error;
  ReplayReport report = export_onnx_tests(arguments.paths, arguments.folder, options);
  if (!report.has_run()) explain_idleness(report, options);
  return Reports({}, {}, "")
      .finish(report, detail::text("wrote ", report.passed_count(), " of ", report.cases.size(), " cases to ",
                                   arguments.folder));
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
