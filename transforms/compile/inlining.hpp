#pragma once

// The first half of fusing: which values are stored at all. One that is not becomes a part of each expression that
// reads it, through whatever view.

#include <subgrad/transforms/compile/expressions.hpp>

namespace subgrad::detail::plans {

/// What becomes of a step.
struct Root {
  enum class Kind : uint8_t {
    call,     ///< no fusion can take it
    inlined,  ///< its readers compute it
    stored,
    folded,
  };

  Kind kind = Kind::call;
  Expressions::Id value = -1;
  /// The number of the access to its output.
  int32_t target = -1;
  Expressions::Summary summary = {};
  Cuts cuts = {};
  /// Whether no other step has been inlined into it.
  bool is_alone = true;
};

/// One for each step.
std::vector<Root> find_roots(const Program& program, Expressions& expressions);

}  // namespace subgrad::detail::plans
