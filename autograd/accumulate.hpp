#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// Adds `gradient` to `total`, which may be undefined so far. They have one shape and dtype. The sum is recorded if a
/// graph is being built, and is otherwise made in place when nothing else can see one of the two.
void accumulate(Tensor& total, Tensor gradient);

}  // namespace subgrad::detail
