#pragma once

// The passes over a program, in the order in which they run.

#include <subgrad/transforms/compile/program.hpp>

namespace subgrad::detail::plans {

/// For a plan that trains nothing: makes one call of the steps that spell out attention.
void fuse_attention(Program& program);

/// For such a plan too: folds each batch norm into the convolution before it, and moves what is computed
/// from weights alone into the prelude.
void prepare_weights(Program& program);

/// Writes in one pass each large buffer that is filled and then written to in boxes.
void join_patches(Program& program);

/// Rewrites as maps and reductions the calls that would otherwise need a large value in memory.
void lower(Program& program);

/// Joins maps, copies, fills and reductions into fusions.
void fuse(Program& program);

/// Joins each product with the fusion that follows it. With `keeps_weights`, it also keeps them packed.
void fuse_products(Program& program, bool keeps_weights);

/// Where the temporaries lie. Those that are never needed at once share a slot.
struct MemoryPlan {
  struct Slot {
    Device device;
    int64_t bytes;
  };
  std::vector<Slot> slots;
  /// For each buffer; -1 unless it is a temporary or hoisted one that is used.
  std::vector<int32_t> slot_of;
};

/// It also lets fusions work in place, and turns the temporaries that backward needs into results.
MemoryPlan plan_memory(Program& program);

}  // namespace subgrad::detail::plans
