#pragma once

#include <subgrad/ops/operand.hpp>

namespace subgrad {

/// Overwrites the elements of `x`, for all its copies and views, with `values`, broadcast, cast and moved to fit.
/// A write cannot be recorded, so with a tracked tensor on either side it needs `NoGrad`.
void assign(const Tensor& x, const Operand& values);

// On a variable these write in place, which needs `NoGrad`: `w -= rate * w.grad()`.
// On any other tensor `x += y` is `x = x + y`: it is differentiable, and copies of `x` keep their values.
Tensor& operator+=(Tensor& x, const Operand& y);
Tensor& operator-=(Tensor& x, const Operand& y);
Tensor& operator*=(Tensor& x, const Operand& y);
Tensor& operator/=(Tensor& x, const Operand& y);

}  // namespace subgrad
