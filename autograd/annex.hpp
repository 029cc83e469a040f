#pragma once

#include <subgrad/autograd/node.hpp>

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace subgrad::detail {

/// A function that the user attached to one output of a node.
struct Hook {
  enum class Moment : uint8_t { gradient_complete, variable_collected };

  Moment moment;
  uint32_t output;
  std::function<Tensor(const Tensor&)> call;
};

/// What only a few nodes have, kept apart so that the rest stay small. The mutex guards all of it.
struct Annex {
  std::mutex mutex;
  std::vector<std::shared_ptr<const Hook>> hooks;
  /// For each output whose gradient is kept, the `Variable` that collects it. It may be shorter than the outputs.
  std::vector<Ref<History>> keepers;
  /// Set while the saved values are left out. It puts them back, or else sets the next function to try.
  std::function<void(Node&)> restore;
};

}  // namespace subgrad::detail
