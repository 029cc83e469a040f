#pragma once

// A save and a load in two steps each, so that the ranks of a job can compare what they have in between.

#include <subgrad/io/pending_writes.hpp>
#include <subgrad/io/safetensors.hpp>
#include <subgrad/train/checkpoint.hpp>

#include <optional>
#include <set>

namespace subgrad::detail {

/// What a save writes.
struct CheckpointContent {
  NamedTensors tensors;
  Metadata metadata;
  /// The names of the tensors that belong to optimizers.
  std::set<std::string> of_optimizers;

  void set_ranks(int64_t count);
  /// Adds what `rank` has in place of the tensor `name`.
  void add_for_rank(int64_t rank, const std::string& name, Tensor tensor);
};

/// A load that is known to fit, and has changed nothing yet.
struct PendingLoad {
  PendingWrites writes;
  std::vector<std::function<void()>> commits;
  /// The number of ranks that saved the file.
  int64_t ranks = 1;

  void commit() const;
};

struct CheckpointAccess {
  static CheckpointContent content(const Checkpoint& checkpoint);
  /// Nothing if there is no file. If as many ranks saved it as `shard` counts, this rank gets its own tensors back.
  /// Otherwise it gets those of rank 0, but for its random stream if the file has that.
  static std::optional<PendingLoad> prepare_resume(const Checkpoint& checkpoint, const Shard& shard);
};

}  // namespace subgrad::detail
