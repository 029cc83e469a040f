#pragma once

// Where a loader's examples come from, and the random streams that it uses.

#include <subgrad/core/generator.hpp>
#include <subgrad/core/tensor.hpp>
#include <subgrad/train/data/collate.hpp>

#include <functional>
#include <vector>

namespace subgrad::detail {

/// One of many unrelated seeds that follow from `seed`. Saved positions rely on it, so it must never change.
uint64_t derived_seed(uint64_t seed, int64_t branch);

/// What a batch is made from.
struct BatchRequest {
  /// At least one.
  Tensor indices;
  /// Each call of `get` draws from a stream of its own, which depends only on the epoch's `seed` and its key.
  Tensor keys;
  uint64_t seed;
  int64_t threads;
};

struct ExampleSource {
  int64_t size;
  /// The fields of a batch.
  std::function<std::vector<Tensor>(const BatchRequest&)> gather;
};

ExampleSource rows_of(const std::vector<Tensor>& tensors, const Collate& collate);
ExampleSource calls_of(int64_t size, std::function<std::vector<Tensor>(int64_t)> get, const Collate& collate);

}  // namespace subgrad::detail
