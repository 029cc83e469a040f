#pragma once

#include <subgrad/check/cases/held_case.hpp>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {

/// One case of a file, with all that it expects.
inline detail::HeldCase read_back(const CaseFile& file, size_t index = 0) {
  const detail::Case& stated = detail::case_at(file, index);
  detail::HeldCase held = detail::hold(stated);
  for (const auto& [name, literal] : stated.expected) held.expected[name] = literal.build();
  for (const auto& [name, literal] : stated.expected_grads) held.expected_grads[name] = literal.build();
  held.error = stated.error;
  return held;
}

inline detail::HeldCase read_back(const std::string& path) { return read_back(CaseFile::read(path)); }

inline Verdict replays(const std::string& path) {
  const ReplayReport report = replay({path});
  return {report.passed() ? "" : detail::text(report)};
}

}  // namespace subgrad::test
