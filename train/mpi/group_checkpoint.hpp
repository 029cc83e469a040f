#pragma once

// How the ranks of a group save one checkpoint, and resume from it.

#include <subgrad/train/checkpoint.hpp>
#include <subgrad/train/mpi/transport.hpp>

namespace subgrad::detail {

/// Rank r draws from block r * 2^48 of rank 0's stream on, so that dropout differs between ranks. All move up to the
/// rank that has drawn most, so that no number comes twice.
void spread_random_streams(Transport& transport);

/// `DataParallel::save` and `resume`, for a model with these parameters.
void save_on_ranks(Transport& transport, const Checkpoint& checkpoint, const NamedTensors& parameters);
bool resume_on_ranks(Transport& transport, const Checkpoint& checkpoint, const NamedTensors& parameters);

}  // namespace subgrad::detail
