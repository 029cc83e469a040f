#include <subgrad/check/cases/known_failures.hpp>
#include <subgrad/check/cases/report_formats.hpp>
#include <subgrad/core/base/fail.hpp>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

using Names = std::vector<std::string>;

ReplayReport marked(const Names& known) {
  ReplayReport report{
      {{"dir/a.json", "sum", {"off by 1"}}, {"dir/a.json", "sum twice", {"off by 2"}}, {"dir/b.json", "mean"}}, {}};
  for (CaseResult& result : report.cases) detail::KnownFailures(known).mark(result);
  return report;
}

TEST_CASE("a line covers the whole name of a case, with or without its file") {
  CHECK(marked({"sum"}).summary() == "1 passed, 1 failed, 1 known failure");
  CHECK(marked({"a.json: sum", "b.json: sum twice"}).summary() == "1 passed, 1 failed, 1 known failure");
  CHECK(marked({"um*", "*twic", "sum*sum"}).summary() == "1 passed, 2 failed");
  CHECK(marked({"s*m*"}).summary() == "1 passed, 0 failed, 2 known failures");
  CHECK(marked({"a.json: *"}).passed());
}

TEST_CASE("a listed case that passes is reported, and fails nothing") {
  const ReplayReport report = marked({"sum*", "mean"});
  CHECK(report.passed());
  CHECK(mentions(detail::text(report), {"case \"mean\"", "1 no longer fails"}));
  CHECK(mentions(detail::report_to_junit(report),
                 {R"(<skipped message="known failure: off by 1"/>)", "<system-out>it is on the list"}));
  CHECK(mentions(detail::report_to_json(report), {R"("mark": "known_failure")", R"("mark": "now_passes")"}));
}

TEST_CASE("an update drops what is mended, adds what fails, and keeps the rest") {
  const std::string old = "# why\nmean\nsum\nnot run\n";
  CHECK(detail::updated_known_failures(old, marked({"mean", "sum", "not run"})) ==
        "# subgrad known failures, version 1\n# why\nsum\nnot run\na.json: sum twice\n");
}

TEST_CASE("a list reads the same as editors save it") {
  const ScratchFolder folder;
  const auto read = [&](const std::string& bytes) { return read_known_failures(folder.write("known.txt", bytes)); };
  CHECK(read("# subgrad known failures, version 1\na #1\n\nb\n") == Names{"a #1", "b"});
  CHECK(read("\xEF\xBB\xBF# note\r\n  a #1\t\r\n\r\nb") == Names{"a #1", "b"});
  CHECK(throws<IoError>(
      [&] {
        read(
            std::string("\xFF\xFE"
                        "a\0\n\0",
                        6));
      },
      {"line 1 is not UTF-8"}));
  CHECK(throws<IoError>([&] { read("# subgrad known failures, version 2\n"); }, {"version 2 is not supported"}));
}

}  // namespace
}  // namespace subgrad::test
