#pragma once

#include <subgrad/core/tensor.hpp>

#include <optional>
#include <vector>

namespace subgrad {

// Indices are integer tensors. A negative one counts from the end, and one out of range is a `ValueError`.

/// The slices of `x` at `indices` along `axis`, which the shape of `indices` replaces. Without an axis, `x` is flat.
Tensor take(const Tensor& x, const Tensor& indices, std::optional<int64_t> axis = std::nullopt);
/// For axis 1, result[i, j, k] = x[i, indices[i, j, k], k]. The ranks must match; the other axes broadcast.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis);
/// NumPy's `x[i, j]`, where the indices are for the axes from `axis` on. The shape that they broadcast to replaces
/// those.
Tensor take_at(const Tensor& x, const std::vector<Tensor>& indices, int64_t axis = 0);
/// A copy of `x` with, for axis 1, source[i, j, k] added at [i, index[i, j, k], k]. Repeated indices add up.
/// Unlike those of `take_along_axis`, the indices do not broadcast: an index of shape [n, 1] adds only column 0.
Tensor scatter_add(const Tensor& x, const Tensor& index, const Tensor& source, int64_t axis);

}  // namespace subgrad
