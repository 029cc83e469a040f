#pragma once

// How to draw a call of each op.

#include <subgrad/check/fuzz/draft.hpp>

namespace subgrad::detail {

struct Recipe {
  std::vector<std::string_view> ops;
  int64_t least_rank = 0;
  /// Adds the other inputs, and the attributes that are not flags, choices or axes.
  void (*complete)(Draft&) = nullptr;
  int64_t most_rank = 5;
};

/// No op needs an entry. One of a single input and no attributes takes any tensor, and any other is then called on the
/// samples of its row.
const Recipe& recipe_of(const OpRow& row);

/// Draws the inputs after the first, and the attributes, of a call of `row`.
void draw_call(const OpRow& row, Draft& draft);

}  // namespace subgrad::detail
