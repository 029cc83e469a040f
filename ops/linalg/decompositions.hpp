#pragma once

// These take floating matrices [..., m, n], and k is the smaller of m and n. They run on the host in float64, and give
// their results in the dtype and on the device of their inputs. A matrix with a NaN or an infinity gives NaNs.

#include <subgrad/core/tensor.hpp>

#include <optional>

namespace subgrad {

/// a = q r. `q` is [..., m, k] with orthonormal columns. `r` is [..., k, n], upper triangular, and its diagonal is not
/// negative.
struct QrFactors {
  Tensor q;
  Tensor r;
};
QrFactors qr(const Tensor& a);

/// The eigenvalues in ascending order, and the eigenvectors as columns. The first of the largest elements of each
/// vector is positive.
struct Eigensystem {
  Tensor values;
  Tensor vectors;
};
/// That of the symmetric part of `a`.
Eigensystem eigh(const Tensor& a);

/// a = u diag(s) vh, for `u` [..., m, k], `s` [..., k] in descending order, and `vh` [..., k, n]. The first of the
/// largest elements of each column of `u` is positive.
struct SvdFactors {
  Tensor u;
  Tensor s;
  Tensor vh;
};
SvdFactors svd(const Tensor& a);

struct RankOptions {
  /// Singular values of at most this share of the largest count as 0. By default it is max(m, n) times the epsilon of
  /// float64 for that dtype, and of float32 for the others.
  std::optional<double> rtol = std::nullopt;
};

/// The Moore-Penrose pseudo-inverse, [..., n, m]. Its gradient is that among the matrices of the same rank.
Tensor pinv(const Tensor& a, const RankOptions& options = {});
/// The shortest x among those that minimize |a x - b|, at any rank. A `b` of rank 1 is a vector.
Tensor lstsq(const Tensor& a, const Tensor& b, const RankOptions& options = {});

}  // namespace subgrad
