#pragma once

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/tensor.hpp>

#include <optional>
#include <vector>

namespace subgrad {

/// Merges the axes from `first` to `last`, both included, as `reshape` would. Rank 0 gives a vector of one element.
Tensor flatten(const Tensor& x, int64_t first = 0, int64_t last = -1);

/// Moves the elements on by `shift` along `axis`; those that leave at one end come back at the other. Without an axis
/// they move in row-major order.
Tensor roll(const Tensor& x, int64_t shift, std::optional<int64_t> axis = std::nullopt);
/// The same along each of `axes`, by the shift in the same place.
Tensor roll(const Tensor& x, const Ints& shifts, const Ints& axes);

/// Each slice along `axis`, `count` times in a row. Without an axis, `x` is flat.
Tensor repeat_interleave(const Tensor& x, int64_t count, std::optional<int64_t> axis = std::nullopt);
/// The same with an integer count for each slice, or one for all. On a device it waits to learn their total.
Tensor repeat_interleave(const Tensor& x, const Tensor& counts, std::optional<int64_t> axis = std::nullopt);

struct MeshgridOptions {
  /// Swaps the first two axes, as `indexing="xy"` does in PyTorch.
  bool xy = false;
};

/// Views of the vectors over the grid that they span: result k varies along axis k, and keeps the dtype of vector k.
std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors, const MeshgridOptions& options = {});

}  // namespace subgrad
