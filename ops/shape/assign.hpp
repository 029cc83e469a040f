#pragma once

#include <subgrad/ops/operand.hpp>

namespace subgrad {

/// Overwrites the elements of `x`, for all its copies and views, with `values`, broadcast, cast and moved to fit.
/// A write cannot be recorded, so with a tracked tensor on either side it needs `NoGrad`.
void assign(const Tensor& x, const Operand& values);

/// `assign(x, x + y)`, and so on: unlike `+=`, they write to any tensor. Use them for parameters that may be frozen,
/// for gradients and for views. A floating result for an integer `x` is a `DTypeError`.
void add_in_place(const Tensor& x, const Operand& y);
void sub_in_place(const Tensor& x, const Operand& y);
void mul_in_place(const Tensor& x, const Operand& y);
void div_in_place(const Tensor& x, const Operand& y);

// On a variable these write in place, which needs `NoGrad`: `w -= rate * w.grad()`.
// On any other tensor `x += y` is `x = x + y`: it is differentiable, and copies of `x` keep their values.
Tensor& operator+=(Tensor& x, const Operand& y);
Tensor& operator-=(Tensor& x, const Operand& y);
Tensor& operator*=(Tensor& x, const Operand& y);
Tensor& operator/=(Tensor& x, const Operand& y);

}  // namespace subgrad
