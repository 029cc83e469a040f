#pragma once

// The first values of the layers' parameters.

#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// A variable that is uniform between -`bound` and `bound`.
Tensor uniform_parameter(const Shape& shape, double bound);
/// PyTorch's usual start: uniform within 1 / sqrt(`fan`), where `fan` is how many inputs feed an output.
Tensor scaled_parameter(const Shape& shape, int64_t fan);

}  // namespace subgrad::detail
