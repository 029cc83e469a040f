#pragma once

// What the collective ops share.

#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/base/axes.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/train/mpi/transport.hpp>

#include <string_view>

namespace subgrad::detail {

/// The name of every op that talks to other ranks starts with this.
inline constexpr std::string_view collective_prefix = "mpi::";

/// "tracked float32[3, 2]", with a star for the size of `free_axis`, in which the ranks may differ.
std::string described(const Tensor& x, bool tracked, std::optional<size_t> free_axis = std::nullopt);

/// `op.record`, for a rule that first makes sure that all ranks have come to the same node of their tapes.
template <class Rule>
Tensor record_collective(Op& op, const mpi::Group& group, Tensor y, Rule rule) {
  return op.record(std::move(y), [group, rule, number = Transport::of(group)->agreements()](const Backward& b) {
    Transport::of(group)->agree("the backward of ", b.node().name, ", which was collective call ", number);
    return rule(b);
  });
}

/// Where a rank's shard lies: it starts at `offset` along `axis` of a tensor of shape `whole`.
struct ShardPlace {
  Shape whole;
  size_t axis;
  int64_t offset;
};

/// The extreme of the whole tensor over `axes`, which include the axis of `place`.
Tensor extreme_of_shards(const char* name, const mpi::Group& group, const Tensor& shard, const ShardPlace& place,
                         AxisSet axes, Combine how, const ExtremeOptions& options);

}  // namespace subgrad::detail
