#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad {

// Element-wise functions. Bool and integer tensors give float32. Results are within 4 ULP for every input.

Tensor exp(const Tensor& x);
/// exp(x) - 1, accurate near 0.
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
/// log(1 + x), accurate near 0.
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
/// The angle from -pi/2 to pi/2 whose sine is x. Beyond -1 and 1 it is NaN, and at them its slope is infinite.
Tensor asin(const Tensor& x);
/// The angle from 0 to pi whose cosine is x, by the same rules.
Tensor acos(const Tensor& x);
/// The angle from -pi/2 to pi/2 whose tangent is x.
Tensor atan(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor erf(const Tensor& x);

}  // namespace subgrad
