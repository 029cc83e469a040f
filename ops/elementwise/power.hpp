#pragma once

#include <subgrad/ops/operand.hpp>

namespace subgrad {

/// x to the power of y, with the special values of C's `pow`. Integer powers are exact and wrap, and a negative
/// exponent is then a `ValueError`. The gradient of x is 0 where y is 0, and that of y is 0 where x is 0 and y is not
/// negative.
Tensor pow(const Operand& x, const Operand& y);
/// x * x, in the dtype of `x`.
Tensor square(const Tensor& x);

// Of these, bool and integer tensors give float32.

Tensor sqrt(const Tensor& x);
/// 1 / sqrt(x).
Tensor rsqrt(const Tensor& x);
/// 1 / x.
Tensor reciprocal(const Tensor& x);
/// log(exp(x) + exp(y)), without overflow. Of two -inf it is -inf, with gradient 0.
Tensor logaddexp(const Operand& x, const Operand& y);

}  // namespace subgrad
