#pragma once

// The fields of `CaseLimits`, with the words in which a refusal names them.

#include <subgrad/check/replay.hpp>
#include <subgrad/core/base/budget.hpp>

namespace subgrad::detail {

inline Limit file_limit(const CaseLimits& limits) {
  return {limits.file_bytes, "bytes", "CaseLimits::file_bytes", "--max-file-bytes"};
}

inline Limit step_limit(const CaseLimits& limits) {
  return {limits.steps, "steps", "CaseLimits::steps", "--max-steps"};
}

/// What `gradcheck` counts against `case_bytes`, since it keeps a few float64 copies for each of its points.
inline constexpr int64_t checked_element_bytes = 128 * sizeof(double);

inline Budget::Limits run_limits(const CaseLimits& limits) {
  return {{limits.elements, "elements", "CaseLimits::elements", "--max-elements"},
          {limits.case_bytes, "bytes", "CaseLimits::case_bytes", "--max-case-bytes"},
          {limits.work, "units", "CaseLimits::work", "--max-work"}};
}

}  // namespace subgrad::detail
