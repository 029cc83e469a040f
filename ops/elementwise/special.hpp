#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad {

// Bool and integer tensors give float32. ONNX has none of these functions, so they cannot be exported.

/// The inverse of `erf`, within 4 ULP. It is infinite at -1 and 1, and NaN beyond them.
Tensor erfinv(const Tensor& x);
/// log |gamma(x)|, which is +inf at 0, at the negative integers and at both infinities. Above 0 it is within 8 ULP.
Tensor lgamma(const Tensor& x);
/// The derivative of `lgamma`. It is -inf at +0, +inf at -0, and NaN at the negative integers.
Tensor digamma(const Tensor& x);
/// The derivative of `digamma` of that `order`, from 0 to 100. At a negative integer, an odd order gives +inf and an
/// even one NaN.
Tensor polygamma(const Tensor& x, int64_t order);

}  // namespace subgrad
