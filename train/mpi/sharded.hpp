#pragma once

#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/reduce/scan.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/train/mpi/group.hpp>

namespace subgrad::mpi {

/// A tensor that is cut along one axis, of which each rank holds a piece, in order of rank.
class Sharded {
 public:
  /// The shards may have any size along `axis`, 0 too.
  Sharded(Group group, Tensor shard, int64_t axis = 0);

  const Group& group() const { return group_; }
  const Tensor& shard() const { return shard_; }
  /// Counted from the front.
  int64_t axis() const { return axis_; }
  /// The shape of the whole tensor, and where along the axis this rank's shard starts.
  const Shape& shape() const { return shape_; }
  int64_t offset() const { return offset_; }

 private:
  Group group_;
  Tensor shard_;
  int64_t axis_;
  Shape shape_;
  int64_t offset_ = 0;
};

// The ops of the same name, on the whole tensor. If `axes` include the sharded one, every rank gets all of the result;
// otherwise it gets its shard of it. Gradients are those of the sum of the ranks' losses.
Tensor sum(const Sharded& x, const Axes& axes = all_axes, const SumOptions& options = {});
Tensor mean(const Sharded& x, const Axes& axes = all_axes, const SumOptions& options = {});
Tensor reduce_min(const Sharded& x, const Axes& axes = all_axes, const ExtremeOptions& options = {});
Tensor reduce_max(const Sharded& x, const Axes& axes = all_axes, const ExtremeOptions& options = {});

/// This rank's shard of the running sum of the whole tensor.
Tensor cumsum(const Sharded& x, int64_t axis, const ScanOptions& options = {});

}  // namespace subgrad::mpi
