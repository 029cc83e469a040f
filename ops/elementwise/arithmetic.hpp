#pragma once

#include <subgrad/ops/operand.hpp>

namespace subgrad {

// Operands broadcast as in NumPy and promote as in PyTorch. Integer overflow wraps.

Tensor add(const Operand& x, const Operand& y);
/// Two bool operands are a `DTypeError`.
Tensor sub(const Operand& x, const Operand& y);
Tensor mul(const Operand& x, const Operand& y);
/// True division: integers give float32.
Tensor div(const Operand& x, const Operand& y);
Tensor neg(const Tensor& x);

inline Tensor operator+(const Operand& x, const Operand& y) { return add(x, y); }
inline Tensor operator-(const Operand& x, const Operand& y) { return sub(x, y); }
inline Tensor operator*(const Operand& x, const Operand& y) { return mul(x, y); }
inline Tensor operator/(const Operand& x, const Operand& y) { return div(x, y); }
inline Tensor operator-(const Tensor& x) { return neg(x); }

}  // namespace subgrad
