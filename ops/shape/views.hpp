#pragma once

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/tensor.hpp>

#include <optional>

namespace subgrad {

// The results share their elements with `x`.

/// The same elements in row-major order under `shape`, in which one size may be -1. Copies only if the strides force
/// it.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Axis i of the result is axis `axes[i]` of `x`.
Tensor permute(const Tensor& x, const Ints& axes);
/// Swaps two axes: by default the last two.
Tensor transpose(const Tensor& x, int64_t axis0 = -2, int64_t axis1 = -1);
/// Removes `axes`, which must have size 1; `all_axes` removes every axis of size 1.
Tensor squeeze(const Tensor& x, const Axes& axes = all_axes);
/// Inserts an axis of size 1, which is axis `axis` of the result.
Tensor unsqueeze(const Tensor& x, int64_t axis);
Tensor broadcast_to(const Tensor& x, const Shape& shape);
/// Python's `start:stop:step` along `axis`, with `std::nullopt` for a bound left out.
Tensor slice(const Tensor& x, int64_t axis, std::optional<int64_t> start, std::optional<int64_t> stop = std::nullopt,
             int64_t step = 1);
Tensor flip(const Tensor& x, const Axes& axes = all_axes);
/// The same values, untracked: no gradient flows back through the result.
Tensor detach(const Tensor& x);
/// The sizes of `x` as an int64 tensor.
Tensor shape(const Tensor& x);

}  // namespace subgrad
