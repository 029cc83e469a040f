#pragma once

// What the ops should give, by the plainest loops that follow docs/semantics.md. None of this calls an op.

#include "support/compare.hpp"

namespace subgrad::test::reference {

enum class Side : uint8_t { min, max };
enum class Arithmetic : uint8_t { add, sub, mul, div };

Tensor cast(const Tensor& x, DType dtype);
/// `f` of each element.
Reals map(const Tensor& x, detail::FunctionRef<Real(Real)> f);
/// `f` of each pair of elements, broadcast.
Tensor map(const Tensor& x, const Tensor& y, DType dtype, detail::FunctionRef<Real(Real, Real)> f);
Tensor arithmetic(Arithmetic op, const Tensor& x, const Tensor& y);
Tensor where(const Tensor& condition, const Tensor& x, const Tensor& y);

/// `minimum` or `maximum`.
Tensor extreme_of_pair(Side side, const Tensor& x, const Tensor& y);
/// Its gradient for operand 0 or 1.
Expected extreme_of_pair_gradient(Side side, const Tensor& x, const Tensor& y, Ties ties, const Tensor& upstream,
                                  int operand);

// Reductions drop their axes.

Tensor extreme(Side side, const Tensor& x, const Ints& axes);
Expected extreme_gradient(Side side, const Tensor& x, const Ints& axes, Ties ties, const Tensor& upstream);
/// The row-major position of the first extreme within its slice.
Tensor arg_extreme(Side side, const Tensor& x, const Ints& axes);
Expected sum(const Tensor& x, const Ints& axes);
Expected mean(const Tensor& x, const Ints& axes);
/// The gradient of `sum` or, with `averaged`, of `mean`.
Expected sum_gradient(const Shape& shape, const Ints& axes, const Tensor& upstream, bool averaged);
Expected cumsum(const Tensor& x, int64_t axis, bool exclusive, bool reverse);
Expected softmax(const Tensor& x, int64_t axis, bool logarithm);

Tensor take(const Tensor& x, const Tensor& indices, int64_t axis);
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis);
Tensor scatter_add(const Tensor& x, const Tensor& index, const Tensor& source, int64_t axis);
/// For operands of one dtype and of rank 2 or more.
Expected matmul(const Tensor& x, const Tensor& y);

}  // namespace subgrad::test::reference
