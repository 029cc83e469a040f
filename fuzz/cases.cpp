#include <subgrad/check/cases/report_formats.hpp>

#include "harness.hpp"

using namespace subgrad;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return fuzz::may_refuse([&] {
    const ReplayReport report = replay({fuzz::stored(data, size)}, {.limits = fuzz::case_limits});
    for (const CaseResult& result : report.cases) {
      for (const std::string& failure : result.failures) fuzz::require_ours(failure);
    }
    detail::report_to_json(report);
    detail::report_to_junit(report);
  });
}
