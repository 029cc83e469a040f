#pragma once

// Differentiable collectives. The loss of the job is the sum of the ranks' losses, and each rank gets its gradient for
// that rank's input. So a tensor is tracked on all ranks or on none, and every rank sweeps through the same
// collectives. Ranks that differ in that, or in a dtype, a shape or an option, all get an `MpiError`.

#include <subgrad/core/tensor.hpp>
#include <subgrad/ops/ties.hpp>
#include <subgrad/train/mpi/group.hpp>

#include <optional>

namespace subgrad::mpi {

enum class Reduce : uint8_t { sum, mean, min, max };

struct AllReduceOptions {
  /// For `min` and `max`. `first` is the lowest rank.
  Ties ties = Ties::split;
};

/// What `sum`, `mean`, `reduce_min` or `reduce_max` gives along the ranks, if their tensors are stacked.
Tensor all_reduce(const Group& group, const Tensor& x, Reduce how = Reduce::sum, const AllReduceOptions& options = {});

/// The `x` of the rank `root`. The other ranks pass a tensor of its dtype and shape, whose gradient is 0.
Tensor broadcast(const Group& group, const Tensor& x, int root = 0);

/// The ranks' tensors joined along `axis`, in order of rank. Their sizes along it may differ.
Tensor all_gather(const Group& group, const Tensor& x, int64_t axis = 0);

struct ReduceScatterOptions {
  /// The size of each rank's piece. By default they are as `shard_of` cuts them.
  std::optional<Ints> sizes = std::nullopt;
};

/// This rank's piece, along `axis`, of the sum of the ranks' tensors.
Tensor reduce_scatter(const Group& group, const Tensor& x, int64_t axis = 0, const ReduceScatterOptions& options = {});

struct RankScanOptions {
  bool exclusive = false;
  bool reverse = false;
};

/// The sum of the tensors of this rank and the lower ones; with `reverse`, the higher ones.
Tensor cumsum_over_ranks(const Group& group, const Tensor& x, const RankScanOptions& options = {});

/// This rank's piece of `whole`, as a view. The lower ranks take what does not divide evenly. It is not collective.
Tensor shard_of(const Group& group, const Tensor& whole, int64_t axis = 0);

}  // namespace subgrad::mpi
