#pragma once

#include <subgrad/autograd/engine/node.hpp>

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace subgrad::detail {

/// A function that the user attached to one output of a node.
struct Hook {
  enum class Moment : uint8_t { complete, collected };

  Moment moment;
  uint32_t output;
  std::function<Tensor(const Tensor&)> call;
  bool is_on_variable;
};

/// The hooks of a node. A sweep runs a copy of the list, so hooks may be added and removed at any time.
struct HookList {
  std::mutex mutex;
  std::vector<std::shared_ptr<const Hook>> entries;
};

/// What only a few nodes have, kept apart so that the rest stay small.
struct NodeMetadata {
  const std::shared_ptr<HookList> hooks = std::make_shared<HookList>();

  /// Guards the members below.
  std::mutex mutex;
  /// For each output whose gradient is kept, the `Variable` that collects it. It may be shorter than the outputs.
  std::vector<Ref<History>> keepers;
  /// Set while the saved values are left out. It puts them back and clears itself, or else sets another to do so.
  std::function<void(Node&)> restore;
};

/// Those that have a hook or keep their gradient.
SmallVector<size_t, 2> watched_outputs(Node& node);

/// Calls the hooks on the defined `gradients`, one for each output, and puts in their place what the hooks return.
void run_hooks(Node& node, Hook::Moment moment, std::span<Tensor> gradients);

/// Adds the gradients of the outputs that were given to `keep_grad` to their keepers.
void collect_kept(Node& node, std::span<const Tensor> gradients);

/// The calls that hooks have asked for at the end of the innermost sweep on this thread; null outside any.
inline thread_local constinit std::vector<std::function<void()>>* calls_after_sweep = nullptr;

}  // namespace subgrad::detail
