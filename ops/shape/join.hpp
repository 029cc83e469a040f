#pragma once

#include <subgrad/core/base/scalar.hpp>
#include <subgrad/core/tensor.hpp>

#include <vector>

namespace subgrad {

/// Joins tensors along `axis`; their other sizes must be equal. The dtypes promote.
Tensor concat(const std::vector<Tensor>& parts, int64_t axis = 0);
/// Joins tensors of one shape along a new axis, which is axis `axis` of the result.
Tensor stack(const std::vector<Tensor>& parts, int64_t axis = 0);
/// Views of consecutive pieces along `axis`. The `sizes` must add up to its length.
std::vector<Tensor> split(const Tensor& x, const Ints& sizes, int64_t axis = 0);
/// The view at each index along `axis`, without that axis. Their gradients are joined once, under `create_graph` too,
/// where each `x[i]` would fill a tensor the size of `x`.
std::vector<Tensor> unbind(const Tensor& x, int64_t axis = 0);

/// `x` repeated along each axis. As in NumPy, `repeats` and the shape are aligned at their ends.
Tensor tile(const Tensor& x, const Ints& repeats);

struct PadOptions {
  Scalar value = 0;
};
/// `x` with a border of `value`. `before` and `after` give its width on each axis.
Tensor pad(const Tensor& x, const Ints& before, const Ints& after, const PadOptions& options = {});

struct TriangleOptions {
  /// The last diagonal kept: 0 is the main one, and those above it are positive.
  int64_t diagonal = 0;
};
/// The lower or the upper triangle of the last two axes, and zeros elsewhere.
Tensor tril(const Tensor& x, const TriangleOptions& options = {});
Tensor triu(const Tensor& x, const TriangleOptions& options = {});

}  // namespace subgrad
