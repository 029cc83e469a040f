#pragma once

#include <subgrad/check/cases/held_case.hpp>
#include <subgrad/core/base/function_ref.hpp>

namespace subgrad::detail {

// Each offers cases like `test`. If `attempt` takes one, it returns true and has made that the new `test`.

/// With fewer attributes, and smaller counts in them.
void simplify_attrs(const HeldCase& test, FunctionRef<bool(HeldCase)> attempt);
/// With fewer inputs and axes, in float32, and with plainer numbers.
void simplify_tensors(const HeldCase& test, FunctionRef<bool(HeldCase)> attempt);

}  // namespace subgrad::detail
