#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad {

// Element-wise functions. Bool and integer tensors give float32.

Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);

}  // namespace subgrad
