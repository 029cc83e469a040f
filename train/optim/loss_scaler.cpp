#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/optim/gradients.hpp>
#include <subgrad/train/optim/loss_scaler.hpp>
#include <subgrad/train/settings.hpp>

#include <cfloat>

namespace subgrad {

using namespace detail;

LossScaler::LossScaler(const LossScalerOptions& options)
    : options_(options),
      scale_(host_scalar(options.scale, DType::float32)),
      finite_steps_(host_scalar(0, DType::int64)) {
  const SettingsOf check("LossScaler");
  if (!(options.scale >= FLT_MIN && options.scale <= FLT_MAX))
    check.refuse("scale must be above 0 and fit float32, not ", options.scale);
  if (!(options.growth >= 1)) check.refuse("growth must be at least 1, not ", options.growth);
  if (!(options.backoff > 0 && options.backoff <= 1))
    check.refuse("backoff must be above 0 and at most 1, not ", options.backoff);
  check.at_least("interval", options.interval, 1);
}

void LossScaler::move_to(Device device) {
  scale_ = to(scale_, device);
  finite_steps_ = to(finite_steps_, device);
}

Tensor LossScaler::scaled(const Tensor& loss) {
  move_to(loss.device());
  return loss * scale_;
}

Tensor LossScaler::unscale(const std::vector<Tensor>& parameters) {
  const std::vector<Tensor> gradients = distinct_gradients(parameters);
  for (const Tensor& gradient : gradients) {
    if (gradient.dtype() != DType::float16) continue;
    fail<DTypeError>(
        "LossScaler: a float16 gradient would underflow again when it is divided by the scale; keep the parameters in "
        "float32, and use Autocast");
  }
  if (gradients.empty()) return host_scalar(true, DType::boolean);
  move_to(gradients[0].device());
  const ComposedOp unobserved("LossScaler", {scale_});
  Tensor finite = filled({}, true, DType::boolean);
  for (const Tensor& gradient : gradients) {
    combine_in_place(kernels::Elementwise::div, gradient, to(scale_, gradient.device()));
    finite = logical_and(finite, to(all(isfinite(gradient)), finite.device()));
  }
  // New tensors take the place of the old, which a loss that was scaled earlier may still hold.
  const Tensor count = where(finite, finite_steps_ + 1, 0);
  const Tensor grows = count >= options_.interval;
  const Tensor next = where(finite, where(grows, scale_ * options_.growth, scale_), scale_ * options_.backoff);
  scale_ = where(logical_and(isfinite(next), next >= FLT_MIN), next, scale_);
  finite_steps_ = where(grows, 0, count);
  return finite;
}

}  // namespace subgrad
