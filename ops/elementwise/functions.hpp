#pragma once

#include <subgrad/ops/operand.hpp>

namespace subgrad {

// Element-wise functions. Bool and integer tensors give float32. Results are within 4 ULP for every input.

Tensor exp(const Tensor& x);
/// exp(x) - 1, accurate near 0.
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
/// log(1 + x), accurate near 0.
Tensor log1p(const Tensor& x);
/// Exact at the powers of 2.
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
/// The angle from -pi/2 to pi/2 whose sine is x. Beyond -1 and 1 it is NaN, and at them its slope is infinite.
Tensor asin(const Tensor& x);
/// The angle from 0 to pi whose cosine is x, by the same rules.
Tensor acos(const Tensor& x);
/// The angle from -pi/2 to pi/2 whose tangent is x.
Tensor atan(const Tensor& x);
/// The angle from -pi to pi of the point (x, y), with the special values of C's `atan2`. The origin has gradient 0.
Tensor atan2(const Operand& y, const Operand& x);
/// sqrt(x * x + y * y), without overflow. An infinity wins over a NaN, and the origin has gradient 0.
Tensor hypot(const Operand& x, const Operand& y);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor asinh(const Tensor& x);
/// NaN below 1.
Tensor acosh(const Tensor& x);
/// Infinite at -1 and 1, and NaN beyond them.
Tensor atanh(const Tensor& x);
Tensor erf(const Tensor& x);
/// 1 - erf(x), accurate in the tail. It is within 6 ULP.
Tensor erfc(const Tensor& x);

/// start + weight * (end - start). Between finite ends it is exactly `start` at a weight of 0 and `end` at 1. Its error
/// is that of the two terms, which may cancel.
Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight);

}  // namespace subgrad
