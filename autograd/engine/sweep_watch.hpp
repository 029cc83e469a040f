#pragma once

#include <subgrad/autograd/engine/sweep.hpp>
#include <subgrad/core/trace_watch.hpp>

namespace subgrad::detail {

/// A watch that can repeat `sweep_to`, and so takes each call of it as one step. `on_grad` is not called for those.
class SweepWatch : public TraceWatch {
 public:
  /// Runs in place of `sweep_to`. The gradients are already as `handed_over` gives them.
  virtual std::vector<Tensor> sweep(std::span<const Seed> seeds, std::span<const Tensor> inputs, SweepMode mode) = 0;

  /// The active watch if it is of this kind, and else null.
  static SweepWatch* find() { return dynamic_cast<SweepWatch*>(active); }

 protected:
  ~SweepWatch() = default;
};

}  // namespace subgrad::detail
