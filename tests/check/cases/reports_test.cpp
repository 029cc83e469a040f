#include <subgrad/check/cases/case_schema.hpp>
#include <subgrad/check/cases/report_formats.hpp>
#include <subgrad/graph/json.hpp>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

const std::string awkward = "a \"b\" <c> & \x01\nd";
const ReplayReport report{{{"f.json", awkward, {"1 < 2", "]]>"}}, {"f.json", "fine"}, {"g", "s", {}, "no <op>"}},
                          {"h: bad"}};

TEST_CASE("a skipped case neither passes nor fails") {
  CHECK(report.summary() == "1 passed, 1 failed, 1 skipped");
  CHECK(mentions(detail::text(report), {"skipped: no <op>"}));
  CHECK_FALSE(ReplayReport{{report.cases[2]}, {}}.passed());
  CHECK(ReplayReport{{report.cases[1], report.cases[2]}, {}}.passed());
}

TEST_CASE("names stay text in JUnit and in JSON") {
  CHECK(mentions(detail::report_to_junit(report),
                 {R"(tests="4" failures="1" errors="1")", R"(<testsuite name="f.json" tests="2" failures="1")",
                  "name=\"a &quot;b&quot; &lt;c&gt; &amp; \xEF\xBF\xBD&#10;d\"", "1 &lt; 2\n]]&gt;\n</failure>",
                  R"(<skipped message="no &lt;op&gt;"/>)", R"(<error message="h: bad"/>)"}));
  const detail::JsonDocument json(detail::report_to_json(report));
  const detail::JsonValue cases = json.root().at("cases");
  CHECK(cases[0].at("name").string() == awkward);
  CHECK(cases[0].at("failures")[1].string() == "]]>");
  CHECK(cases[1].at("outcome").string() == "passed");
  CHECK(cases[2].at("reason").string() == "no <op>");
  CHECK(json.root().at("errors")[0].string() == "h: bad");
}

TEST_CASE("JUnit has the attributes and the times that Jenkins' junit-10.xsd allows") {
  ReplayReport timed = report;
  timed.cases[0].seconds = 1234.56789;
  timed.cases[2].seconds = 1e-7;
  CHECK(mentions(detail::report_to_junit(timed),
                 {R"(<testsuites name="subgrad replay" tests="4" failures="1" errors="1" time="1234.568">)",
                  R"(<testsuite name="f.json" tests="2" failures="1" errors="0" time="1234.568" skipped="0">)",
                  R"(<testsuite name="g" tests="1" failures="0" errors="0" time="0.000" skipped="1">)",
                  R"(<testsuite name="errors" tests="1" failures="0" errors="1" time="0.000" skipped="0">)",
                  R"(<testcase classname="g" name="s" time="0.000">)"}));
  CHECK(mentions(detail::report_to_json(timed), {R"("seconds": 1234.567890)"}));
}

TEST_CASE("filters choose cases by name or by file") {
  const auto summary = [](const std::vector<std::string>& filters, bool list_only = false) {
    return replay({SUBGRAD_TESTS_DIR "/cli/files/more"}, {.filters = filters, .list_only = list_only}).summary();
  };
  CHECK(summary({"wrong"}) == "0 passed, 1 failed");
  CHECK(summary({"absent", "more*failing.json"}) == "1 passed, 2 failed");
  CHECK(summary({"failing.json*more"}) == "0 passed, 0 failed");
  CHECK(summary({}, true) == "0 passed, 0 failed, 3 skipped");
}

TEST_CASE("the schema is JSON, with the attributes of each op") {
  const detail::JsonDocument schema(detail::case_schema());
  const detail::JsonValue rules = schema.root().at("definitions").at("step").at("allOf");
  std::map<std::string, size_t> attr_counts;
  for (size_t i = 0; i < rules.size(); ++i) {
    attr_counts[rules[i].at("if").at("properties").at("op").at("const").string()] =
        rules[i].at("then").at("properties").at("attrs").at("properties").members().size();
  }
  CHECK(attr_counts.at("cumsum") == 4);
  CHECK(attr_counts.at("grad") == 0);
}

}  // namespace
}  // namespace subgrad::test
