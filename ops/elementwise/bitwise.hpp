#pragma once

#include <subgrad/ops/operand.hpp>

namespace subgrad {

// Operands broadcast and promote as in arithmetic. They are integers or bool; a floating one is a `DTypeError`.

Tensor bitwise_and(const Operand& x, const Operand& y);
Tensor bitwise_or(const Operand& x, const Operand& y);
Tensor bitwise_xor(const Operand& x, const Operand& y);
/// Of a bool tensor, the logical negation.
Tensor bitwise_not(const Tensor& x);

// The shifts refuse two bool operands. A `count` that is negative, or the dtype's width or more, shifts every bit out.

Tensor bitwise_left_shift(const Operand& x, const Operand& count);
/// The sign bit fills the free places, so this rounds down.
Tensor bitwise_right_shift(const Operand& x, const Operand& count);

// Since these take an `Operand`, a program's own operators for tensors are preferred to them.
inline Tensor operator&(const Operand& x, const Operand& y) { return bitwise_and(x, y); }
inline Tensor operator|(const Operand& x, const Operand& y) { return bitwise_or(x, y); }
inline Tensor operator^(const Operand& x, const Operand& y) { return bitwise_xor(x, y); }
Tensor operator~(const Operand& x);

}  // namespace subgrad
