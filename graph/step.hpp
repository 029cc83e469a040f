#pragma once

#include <subgrad/autograd/attrs.hpp>
#include <subgrad/ops/table.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace subgrad::detail {

/// An attribute that takes its value from a tensor when the step runs: `"axes": {"from": "name"}`.
struct LinkedAttr {
  std::string name;
  std::string from;
};

/// One call of an op on named values.
struct Step {
  std::string op;
  /// An empty name is an optional input left out.
  std::vector<std::string> inputs;
  /// Names for the op's first results; any further ones are dropped.
  std::vector<std::string> outputs;
  Attrs attrs = {};
  std::vector<LinkedAttr> linked_attrs = {};
};

/// The step that takes `[y, x]` or `[y, x, grad_output]` and gives dy/dx. x must be tracked before y is computed.
inline constexpr std::string_view grad_step = "grad";

/// The row that a step runs: one of the op table, or that of `grad`. Null if there is none of that name.
const OpRow* find_step_op(std::string_view name);

}  // namespace subgrad::detail
