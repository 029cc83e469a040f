#pragma once

// What a device's kernels for softmax, cross-entropy and the norm layers do beyond those of the CPU, where each cast or
// small op would be a launch and a pass over memory.

#include <subgrad/core/kernels/launch.hpp>
#include <subgrad/ops/autocast_inputs.hpp>

namespace subgrad::detail {

/// Whether the kernels for `x` read and write every floating dtype, and convert as they go.
inline bool kernels_convert(const Tensor& x) { return !x.device().is_cpu() && !kernels::composes_everything; }

/// Whether even an op that can convert `x` must cast it in a step of its own under `Autocast`. An observer needs that,
/// since the call that it is shown must give the same dtype without `Autocast`.
inline bool needs_own_cast(const Tensor& x) { return !is_floating(x.dtype()) || Observer::any_needs_ops(); }

/// Whether an op that `autocast_widens` must cast `x` first. If not, it gives float32 from `x` as it is.
inline bool needs_cast(const Tensor& x) { return !kernels_convert(x) || needs_own_cast(x); }

/// The buffers of a `BatchNorm`, and the share that a new batch has in them.
struct RunningStatistics {
  const Tensor& mean;
  const Tensor& var;
  const Tensor& batches;
  double share;

  /// Whether the kernel that normalizes `x` can update them too.
  bool fit(const Tensor& x) const;
};

/// `batch_norm` in training, which also updates running statistics that `fit`.
Tensor normalize_and_track(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                           const RunningStatistics& running);

}  // namespace subgrad::detail
