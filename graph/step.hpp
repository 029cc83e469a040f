#pragma once

#include <subgrad/autograd/attrs.hpp>
#include <subgrad/ops/table/table.hpp>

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

/// The names of the values that the step reads: its inputs that are not left out, and the sources of its attributes.
std::vector<std::string> names_read_by(const Step& step);

/// Checks all that the op table can tell without running the step, but for its names. A fault is a `ValueError`.
void check_step(const Step& step);

/// The step that takes `[y, x]` or `[y, x, grad_output]` and gives dy/dx. x must be tracked before y is computed.
inline constexpr std::string_view grad_step = "grad";
/// The op that reads no element of its input.
inline constexpr std::string_view shape_step = "shape";

/// The row that a step runs: one of the op table, of `grad` or of a control step. Null if there is none of that name.
const OpRow* find_step_op(std::string_view name);

}  // namespace subgrad::detail
