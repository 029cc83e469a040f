#pragma once

#include <subgrad/core/tensor.hpp>

#include <span>
#include <vector>

namespace subgrad::detail {

/// A result to differentiate, with its upstream gradient. An untracked result contributes nothing.
struct Seed {
  Tensor result;
  Tensor gradient;
};

struct SweepMode {
  bool create_graph = false;
  bool retain_graph = false;
  /// If not 0, the sweep is part of an outer one, to which it leaves the rules and hooks of all nodes with a smaller
  /// sequence. The gradient of an input that it does not reach is then undefined.
  uint64_t boundary = 0;
};

/// Sweeps the tape behind the seeds, and adds to the gradient of each variable on it.
void sweep_into_variables(std::span<const Seed> seeds, SweepMode mode);

/// Sweeps only what leads to the tracked tensors `inputs`, and returns their gradients: zeros for one not reached.
std::vector<Tensor> sweep_to(std::span<const Seed> seeds, std::span<const Tensor> inputs, SweepMode mode);

/// Those gradients as a user gets them: tracked if a graph was created, and else untracked and sharing nothing.
std::vector<Tensor> handed_over(std::vector<Tensor> gradients, bool create_graph);

}  // namespace subgrad::detail
