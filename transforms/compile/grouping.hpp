#pragma once

// The second half of fusing: which roots run in one loop. A group stays open, and so may grow, until some other step
// needs it done.

#include <subgrad/transforms/compile/inlining.hpp>

namespace subgrad::detail::plans {

/// Steps that run as one, or a single one that no fusion can take.
struct Group {
  /// In order.
  std::vector<int32_t> steps;
  Cuts cuts = {};
  /// Why it took no more.
  const char* ending = nullptr;
};

struct Grouping {
  /// In the order in which they run.
  std::vector<Group> groups;
  /// For each step, those of its loads that its own group has stored, with the step that did.
  std::vector<SmallVector<std::pair<Expressions::Id, int32_t>, 2>> forwards;
};

Grouping find_groups(const Program& program, const Expressions& expressions, const std::vector<Root>& roots);

}  // namespace subgrad::detail::plans
