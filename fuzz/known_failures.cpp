#include <subgrad/check/cases/known_failures.hpp>

#include "harness.hpp"

using namespace subgrad;
using namespace subgrad::detail;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return fuzz::may_refuse([&] {
    const std::vector<std::string> lines = read_known_failures(fuzz::stored(data, size));
    const KnownFailures known(lines);
    ReplayReport report;
    report.cases = {{"a.json", "works"}, {"b.json", "works", {"wrong"}}, {"engine_cases.json", "crashes", {"wrong"}}};
    if (!lines.empty()) report.cases.push_back({"c.json", lines.back().substr(lines.back().find('*') + 1), {"wrong"}});
    const ReplayReport unmarked = report;
    for (CaseResult& result : report.cases) known.mark(result);

    // The updated list must cover every failure.
    const std::string updated = updated_known_failures(fuzz::as_text(data, size), report);
    const KnownFailures all(read_known_failures(fuzz::stored(updated)));
    for (CaseResult result : unmarked.cases) {
      all.mark(result);
      fuzz::require(!result.failed(), "the updated list lacks " + result.name);
    }
  });
}
