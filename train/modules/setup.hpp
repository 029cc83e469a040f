#pragma once

// What the layers' constructors share.

#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// A variable that is uniform between -`bound` and `bound`.
Tensor uniform_parameter(const Shape& shape, double bound);
/// PyTorch's usual start: uniform within 1 / sqrt(`fan`), where `fan` is how many inputs feed an output.
Tensor scaled_parameter(const Shape& shape, int64_t fan);

/// Returns `value`, or throws a `ValueError` that names the layer and the setting.
int64_t at_least(int64_t least, int64_t value, const char* layer, const char* setting);
double probability(double value, const char* layer, const char* setting);

}  // namespace subgrad::detail
