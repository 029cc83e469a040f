#pragma once

#include <subgrad/core/base/lifetime.hpp>
#include <subgrad/io/named_tensors.hpp>
#include <subgrad/train/optim/optimizer.hpp>

#include <unordered_set>

namespace subgrad {

/// The defaults are those of PyTorch's `GradScaler`.
struct LossScalerOptions {
  double scale = 65536;
  /// The scale is multiplied by `growth` after `interval` finite steps in a row, and by `backoff` after any other.
  double growth = 2;
  double backoff = 0.5;
  int64_t interval = 2000;
};

/// Keeps small gradients from underflowing under `Autocast(DType::float16)`; bfloat16 does not need it. It never waits
/// for a device.
class LossScaler {
 public:
  explicit LossScaler(const LossScalerOptions& options = {});

  /// The loss times the scale, to call `backward` on.
  Tensor scaled(const Tensor& loss);
  /// Divides the gradients by the scale of the last `scaled`, but none of them twice, and adjusts the scale for the
  /// next. Returns whether they are all finite. Clip after it, and before the step.
  Tensor unscale(const std::vector<Tensor>& parameters);
  /// `optimizer.step_if(unscale(optimizer.parameters()))`.
  void step(Optimizer& optimizer) { optimizer.step_if(unscale(optimizer.parameters())); }

  /// It waits for the device.
  double scale() const { return scale_.item<double>(); }
  /// Handles to the scale and to the count of finite steps.
  NamedTensors state() const { return {{"scale", scale_}, {"finite_steps", finite_steps_}}; }

 private:
  /// What the last `scaled` started from, and what has been unscaled since.
  struct Round {
    Tensor scale;
    Tensor finite_steps;
    /// Of all the gradients so far.
    Tensor finite;
    std::unordered_set<const void*> unscaled;
  };

  /// Starts a round, and returns its scale.
  Tensor begin_round(Device device);
  /// For `HostStep::save`.
  std::function<void()> saved();

  LossScalerOptions options_;
  Tensor scale_;
  Tensor finite_steps_;
  Round round_;
  detail::Lifetime lifetime_;
};

}  // namespace subgrad
