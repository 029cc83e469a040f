#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad {

/// max(x, 0), which keeps a NaN. The slope at 0 is 0.
Tensor relu(const Tensor& x);

}  // namespace subgrad
