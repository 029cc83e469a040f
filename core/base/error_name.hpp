#pragma once

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/scoped_value.hpp>

namespace subgrad::detail {

/// Until the end of the scope, errors start with `name`, unless an op is running. For public calls that are no ops.
class ErrorName : ScopedValue<const char*> {
 public:
  explicit ErrorName(const char* name) : ScopedValue(running_op, running_op != nullptr ? running_op : name) {}
};

}  // namespace subgrad::detail
