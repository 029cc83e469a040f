#include <subgrad/check/cases/report_formats.hpp>
#include <subgrad/core/base/digits.hpp>
#include <subgrad/graph/json.hpp>
#include <subgrad/io/atomic_file.hpp>
#include <subgrad/io/xml_text.hpp>

#include <algorithm>
#include <span>

namespace subgrad::detail {
namespace {

/// A parser would turn a plain line break or tab in an attribute into a space.
std::string attribute(const char* name, std::string_view value) {
  std::string xml = text(' ', name, "=\"");
  for (const char c : xml_text(value)) {
    c == '\n' || c == '\r' || c == '\t' ? xml.append(text("&#", int{c}, ';')) : xml.append(1, c);
  }
  return xml + '"';
}

/// Jenkins' schema, junit-10.xsd, allows no exponent and at most three decimals.
std::string time_attribute(double seconds) {
  return attribute("time", digits_of(seconds, std::chars_format::fixed, 3));
}

/// The attributes that the schema allows on both a suite and the list of suites.
std::string counts(std::span<const CaseResult> cases, size_t errors) {
  double seconds = 0;
  for (const CaseResult& result : cases) seconds += result.seconds;
  return attribute("tests", text(cases.size() + errors)) +
         attribute("failures", text(std::ranges::count_if(cases, &CaseResult::failed))) +
         attribute("errors", text(errors)) + time_attribute(seconds);
}

std::string suite_start(std::string_view name, std::span<const CaseResult> cases, size_t errors) {
  return text("  <testsuite", attribute("name", name), counts(cases, errors),
              attribute("skipped", text(std::ranges::count_if(cases, &CaseResult::skipped))), ">\n");
}

std::string junit_case(const CaseResult& result) {
  std::string inner;
  if (result.skipped()) inner = text("<skipped", attribute("message", result.skip_reason), "/>");
  if (result.failed()) {
    inner = text("<failure", attribute("message", result.failures.front()), '>');
    for (const std::string& failure : result.failures) inner += xml_text(failure) + '\n';
    inner += "</failure>";
  }
  std::string notes;
  for (const std::string& note : result.notes) notes += xml_text(note) + '\n';
  if (!notes.empty()) inner += text("<system-out>", notes, "</system-out>");
  return text("    <testcase", attribute("classname", result.file), attribute("name", result.name),
              time_attribute(result.seconds), '>', inner, "</testcase>\n");
}

std::string json_case(const CaseResult& result) {
  const std::string outcome = result.failed()    ? R"("failed", "failures": )" + json_strings(result.failures)
                              : result.skipped() ? R"("skipped", "reason": )" + json_string(result.skip_reason)
                                                 : R"("passed")";
  constexpr const char* marks[] = {"", "convention", "known_failure", "now_passes"};
  std::string more;
  if (result.mark != CaseMark::none) more = R"(, "mark": )" + json_string(marks[static_cast<size_t>(result.mark)]);
  if (!result.notes.empty()) more += R"(, "notes": )" + json_strings(result.notes);
  return text(R"({"file": )", json_string(result.file), R"(, "name": )", json_string(result.name), R"(, "seconds": )",
              digits_of(result.seconds, std::chars_format::fixed, 6), R"(, "outcome": )", outcome, more, '}');
}

}  // namespace

std::string report_to_junit(const ReplayReport& report, std::string_view title) {
  std::string xml = text("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites", attribute("name", title),
                         counts(report.cases, report.errors.size()), ">\n");
  for (auto first = report.cases.begin(); first != report.cases.end();) {
    const auto last =
        std::find_if(first, report.cases.end(), [&](const CaseResult& result) { return result.file != first->file; });
    xml += suite_start(first->file, {first, last}, 0);
    for (; first != last; ++first) xml += junit_case(*first);
    xml += "  </testsuite>\n";
  }
  if (!report.errors.empty()) {
    xml += suite_start("errors", {}, report.errors.size());
    for (const std::string& error : report.errors) {
      xml += text("    <testcase classname=\"errors\"", attribute("name", error), "><error",
                  attribute("message", error), "/></testcase>\n");
    }
    xml += "  </testsuite>\n";
  }
  return xml + "</testsuites>\n";
}

std::string report_to_json(const ReplayReport& report) {
  std::string json = text(R"({"version": 1, "passed": )", report.passed_count(), R"(, "failed": )",
                          report.failed_count(), R"(, "skipped": )", report.skipped_count(), R"(, "errors": )",
                          json_strings(report.errors), R"(, "cases": [)");
  for (const CaseResult& result : report.cases)
    json += text(&result == report.cases.data() ? "\n  " : ",\n  ", json_case(result));
  return json + "\n]}\n";
}

std::string summary_of_marks(const ReplayReport& report, bool always_skipped) {
  std::string summary;
  const auto add = [&](size_t count, const char* one, const char* many) {
    if (count > 0) summary += text(", ", count, ' ', count == 1 ? one : many);
  };
  add(report.marked_count(CaseMark::convention), "differs by convention", "differ by convention");
  add(report.marked_count(CaseMark::known_failure), "known failure", "known failures");
  add(report.marked_count(CaseMark::now_passes), "no longer fails", "no longer fail");
  const auto is_plain_skip = [](const CaseResult& result) { return result.skipped() && result.mark == CaseMark::none; };
  const auto skipped = std::ranges::count_if(report.cases, is_plain_skip);
  return skipped > 0 || always_skipped ? text(summary, ", ", skipped, " skipped") : summary;
}

}  // namespace subgrad::detail

void subgrad::write_junit(const std::string& path, const ReplayReport& report) {
  detail::AtomicFile file("write_junit", path);
  file.write(detail::report_to_junit(report));
  file.commit();
}
