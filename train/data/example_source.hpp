#pragma once

// Where a loader's examples come from, and the random streams that it uses.

#include <subgrad/core/generator.hpp>
#include <subgrad/core/tensor.hpp>

#include <functional>
#include <vector>

namespace subgrad::detail {

/// One of many unrelated seeds that follow from `seed`. Saved positions rely on it, so it must never change.
uint64_t derived_seed(uint64_t seed, int64_t branch);

struct ExampleSource {
  int64_t size;
  /// The fields of the examples at `indices`, of which there is at least one. `seed` is that of the epoch.
  std::function<std::vector<Tensor>(const Tensor& indices, uint64_t seed)> gather;
};

ExampleSource rows_of(const std::vector<Tensor>& tensors);
/// Each call of `get` draws from a stream of its own, which depends only on the epoch's seed and the index.
ExampleSource calls_of(int64_t size, std::function<std::vector<Tensor>(int64_t)> get);

}  // namespace subgrad::detail
