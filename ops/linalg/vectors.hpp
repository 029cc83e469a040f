#pragma once

// The diagonals of matrices, and products and distances of vectors.

#include <subgrad/core/tensor.hpp>

namespace subgrad {

struct DiagonalOptions {
  /// Which diagonal: 0 is the main one, and those above it are positive.
  int64_t offset = 0;
};

/// A view without the two axes, and with their diagonal as a new last one. By default they are the last two.
Tensor diagonal(const Tensor& x, int64_t axis0, int64_t axis1, const DiagonalOptions& options = {});
inline Tensor diagonal(const Tensor& x, const DiagonalOptions& options = {}) { return diagonal(x, -2, -1, options); }
/// Square matrices with the last axis of `x` on a diagonal, and zeros elsewhere.
Tensor diag_embed(const Tensor& x, const DiagonalOptions& options = {});
/// `diag_embed` of a vector, or `diagonal` of a matrix. Any other rank is a `ShapeError`.
Tensor diag(const Tensor& x, const DiagonalOptions& options = {});
/// The sum of the diagonal of the last two axes, in the dtype that `sum` gives.
Tensor matrix_trace(const Tensor& x, const DiagonalOptions& options = {});

/// result[..., i, j] = x[..., i] * y[..., j]. The leading axes broadcast.
Tensor outer(const Tensor& x, const Tensor& y);
/// The cross product along `axis` of the shape that both broadcast to. Each must have 3 elements there.
Tensor cross(const Tensor& x, const Tensor& y, int64_t axis = -1);

struct DistanceOptions {
  /// As in `norm`, but not negative.
  double p = 2;
};

/// The distances [..., n, m] between the points `x` [..., n, d] and `y` [..., m, d]. One of 0 has gradient 0.
Tensor cdist(const Tensor& x, const Tensor& y, const DistanceOptions& options = {});

}  // namespace subgrad
