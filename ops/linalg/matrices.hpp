#pragma once

// What the ops on stacks of matrices share.

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/ops/host_work.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad::detail {

void require_matrices(const Tensor& a);
void require_square(const Tensor& a);
/// `b` as columns with the rows of `a`: a vector gets a last axis.
Tensor right_hand_side(const Tensor& a, const Tensor& b);

/// The shape without the two axes of the matrices.
Shape batch_of(const Shape& shape);
/// "the matrix", or for one of a batch "the matrix at batch index [1, 0]".
std::string matrix_name(const Shape& shape, int64_t index);

/// For the ops that are built on triangular factors. Wider arithmetic costs a small matrix nothing, so float32 is kept
/// only for large ones.
inline bool is_large(const Tensor& a) { return a.size(-1) > 32; }

/// Calls `body` with the number of each matrix in the batch of `shape`, on threads, unless `shape` is empty.
void for_each_matrix(const Shape& shape, int64_t cost, FunctionRef<void(int64_t)> body);

/// (a + a^T) / 2.
Tensor symmetric_part(const Tensor& a);

// These take host tensors of float32 or float64, and check nothing.

/// The rows of `factors`, which holds L and U, are the rows `rows` of the matrix. `sign` is that of this order.
struct Lu {
  Tensor factors;
  Tensor rows;
  Tensor sign;
};
/// They are not tracked.
Lu lu_of(const Tensor& a);
/// These give infinities or NaNs for a singular matrix.
Tensor inverse_of(const Tensor& a, const Lu& lu);
Tensor triangular_solution(const Tensor& a, const Tensor& b, bool upper, bool unit = false);

// For rows.

/// Matrices whose diagonal outweighs the rest: far from singular, with their eigenvalues and singular values apart.
InputSpec dominant_input(const char* name);
/// The same made symmetric, and so positive definite.
InputSpec definite_input(const char* name);
/// The same with the rows in reverse order, so that an elimination must exchange them.
InputSpec regular_input(const char* name);

/// `row`, for an op on floats that goes by way of the host.
OpRow host_row(OpRow row, bool exports = false);
/// The shape of the solution of a x = b, where the inputs are in that order or `swapped`.
MaybeShape solution_shape(const PartialCall& call, bool swapped = false);

}  // namespace subgrad::detail
