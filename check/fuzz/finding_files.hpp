#pragma once

// What the fuzzer leaves of a failure: a case to replay, and a report for a bug tracker.

#include <subgrad/check/engines/ask.hpp>

namespace subgrad::detail {

/// `test` expects what subgrad computes, and its name and note say how it fails. No other file is replaced. Returns the
/// path of the case; that of the report ends in `.md` instead.
std::string write_finding(const std::string& folder, const HeldCase& test, const Answer& answer,
                          const EngineInfo& engine, uint64_t seed);

}  // namespace subgrad::detail
