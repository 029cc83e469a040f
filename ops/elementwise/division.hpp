#pragma once

#include <subgrad/core/tensor.hpp>
#include <subgrad/ops/operand.hpp>

namespace subgrad {

// These broadcast and keep integers as integers. As in NumPy, an integer divided by 0 gives 0.

/// x / y rounded down, as Python's `//`. Its gradient is 0.
Tensor floor_divide(const Operand& x, const Operand& y);
/// What `floor_divide` leaves over, as Python's `%`: it has the sign of y.
Tensor remainder(const Operand& x, const Operand& y);
/// What a quotient rounded towards zero leaves over, as C's `%`: it has the sign of x.
Tensor fmod(const Operand& x, const Operand& y);

}  // namespace subgrad
