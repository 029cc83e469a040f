#pragma once

#include <subgrad/transforms/compile/program.hpp>

#include <algorithm>
#include <sstream>

#include "support/support.hpp"

namespace subgrad::test {

/// Until the end of the scope, small programs take the paths of large ones.
class AsIfLarge {
  detail::ScopedValue<detail::plans::Thresholds> lowered_{
      detail::plans::thresholds, {.recomputed_bytes = 0, .spread_bytes = 0, .spread_factor = 2, .small_elements = 0}};
};

inline Verdict agree(const Tensors& actual, const Tensors& expected, double tolerance = 1e-5) {
  const DefaultDevice host{Device()};
  if (actual.size() != expected.size()) return {"the counts differ"};
  for (size_t i = 0; i < actual.size(); ++i) {
    const Tensor want = to(detach(expected[i]), "cpu");
    const Verdict verdict = same(to(detach(actual[i]), "cpu"), about(want, is_floating(want.dtype()) ? tolerance : 0));
    if (!verdict) return {"tensor " + std::to_string(i) + ": " + verdict.fault};
  }
  return {};
}

inline std::string described(const PlanReport& plan) {
  std::ostringstream out;
  out << plan;
  return out.str();
}

/// How many of its steps have those words in their line.
inline int64_t steps_with(const PlanReport& plan, std::string_view words) {
  return std::ranges::count_if(plan.steps,
                               [&](const std::string& line) { return line.find(words) != std::string::npos; });
}

}  // namespace subgrad::test
