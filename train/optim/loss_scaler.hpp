#pragma once

#include <subgrad/io/named_tensors.hpp>
#include <subgrad/train/optim/optimizer.hpp>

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
  /// Once for each step: divides the gradients by the scale, adjusts the scale, and returns whether all are finite.
  /// Clip after it, and pass the result to `Optimizer::step_if`.
  Tensor unscale(const std::vector<Tensor>& parameters);
  /// `optimizer.step_if(unscale(optimizer.parameters()))`.
  void step(Optimizer& optimizer) { optimizer.step_if(unscale(optimizer.parameters())); }

  /// It waits for the device.
  double scale() const { return scale_.item<double>(); }
  /// Handles to the scale and to the count of finite steps.
  NamedTensors state() const { return {{"scale", scale_}, {"finite_steps", finite_steps_}}; }

 private:
  void move_to(Device device);

  LossScalerOptions options_;
  Tensor scale_;
  Tensor finite_steps_;
};

}  // namespace subgrad
