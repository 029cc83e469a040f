#pragma once

// The first values of the layers' parameters.

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// The variable of `draw()`, or under `skip_init` a placeholder.
Tensor drawn_parameter(const Shape& shape, FunctionRef<Tensor()> draw);

/// A variable that is uniform between -`bound` and `bound`.
Tensor uniform_parameter(const Shape& shape, double bound);
/// PyTorch's usual start: uniform within 1 / sqrt(`fan`), where `fan` is how many inputs feed an output.
Tensor scaled_parameter(const Shape& shape, int64_t fan);

}  // namespace subgrad::detail
