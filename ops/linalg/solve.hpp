#pragma once

// These take floating matrices in the last two axes, and the leading axes broadcast. They run on the host, and give
// their results on the device of their inputs. A `b` of rank 1 is a vector; any other is [..., rows, columns].

#include <subgrad/core/tensor.hpp>

namespace subgrad {

struct CholeskyOptions {
  /// The factor is U with a = U^T U, in place of L with a = L L^T.
  bool upper = false;
};

/// The triangular factor of the symmetric part of `a`. If that is not positive definite, it is a `ValueError` that
/// names the batch index.
Tensor cholesky(const Tensor& a, const CholeskyOptions& options = {});
/// Solves a x = b, given the Cholesky `factor` of a. It reads only that triangle.
Tensor cholesky_solve(const Tensor& b, const Tensor& factor, const CholeskyOptions& options = {});

struct TriangularOptions {
  bool upper = false;
  /// Takes the diagonal as ones, without reading it.
  bool unitriangular = false;
};

/// Solves a x = b, and reads only one triangle of `a`. A zero on its diagonal is a `ValueError`.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options = {});

/// Solves a x = b by Gaussian elimination with row exchanges. A singular matrix is a `ValueError` that names the batch
/// index.
Tensor solve(const Tensor& a, const Tensor& b);
/// The inverse, likewise. `solve(a, b)` is faster and more accurate than `matmul(inv(a), b)`.
Tensor inv(const Tensor& a);

/// The determinant. Its derivatives are right at a singular matrix too.
Tensor det(const Tensor& a);

/// The determinant is sign * exp(logabsdet). A singular matrix has 0 and -inf.
struct SignAndLog {
  Tensor sign;
  Tensor logabsdet;
};
SignAndLog slogdet(const Tensor& a);

/// The sum of a^k / k! over all k.
Tensor matrix_exp(const Tensor& a);

}  // namespace subgrad
