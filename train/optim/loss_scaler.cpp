#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/optim/gradients.hpp>
#include <subgrad/train/optim/loss_scaler.hpp>
#include <subgrad/train/settings.hpp>

#include <cfloat>
#include <tuple>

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

Tensor LossScaler::begin_round(Device device) {
  if (is_capturing()) {
    Tensor scale = uninitialized({}, DType::float32, device);
    const auto run = [this, device](const HostStep::Tensors& x) { copy_into(x[0], begin_round(device)); };
    run_host_step({"LossScaler", run, &lifetime_, [this] { return saved(); }}, {scale});
    return scale;
  }
  round_ = {to(scale_, device), to(finite_steps_, device), filled({}, true, DType::boolean, device), {}};
  scale_ = round_.scale;
  finite_steps_ = round_.finite_steps;
  return scale_;
}

std::function<void()> LossScaler::saved() {
  return
      [this, before = std::tuple(scale_, finite_steps_, round_)] { std::tie(scale_, finite_steps_, round_) = before; };
}

Tensor LossScaler::scaled(const Tensor& loss) { return loss * begin_round(loss.device()); }

Tensor LossScaler::unscale(const std::vector<Tensor>& parameters) {
  if (is_capturing()) {
    Tensor finite = uninitialized({}, DType::boolean, parameters.empty() ? Device() : parameters[0].device());
    const auto run = [this, parameters](const HostStep::Tensors& x) { copy_into(x[0], unscale(parameters)); };
    run_host_step({"LossScaler", run, &lifetime_, [this] { return saved(); }}, {finite});
    return finite;
  }
  if (!round_.scale.defined()) fail<ValueError>("LossScaler: no loss has been scaled; call backward on scaled(loss)");
  for (const Tensor& gradient : distinct_gradients(parameters)) {
    if (gradient.dtype() != DType::float16) continue;
    fail<DTypeError>(
        "LossScaler: a float16 gradient would underflow again when it is divided by the scale; keep the parameters in "
        "float32, and use Autocast");
  }
  const ComposedOp unobserved("LossScaler", {round_.scale});
  Tensor finite = filled({}, true, DType::boolean);
  for (const Tensor& parameter : parameters) {
    if (!parameter.has_grad()) continue;
    const Tensor gradient = stored_gradient(parameter);
    if (round_.unscaled.insert(&body_of(parameter)).second)
      combine_in_place(kernels::Elementwise::div, gradient, to(round_.scale, gradient.device()));
    finite = logical_and(finite, to(all(isfinite(gradient)), finite.device()));
  }
  // Each call works the next scale out anew, so that several optimizers move it only once.
  round_.finite = logical_and(round_.finite, finite);
  const Tensor count = where(round_.finite, round_.finite_steps + 1, 0);
  const Tensor grows = count >= options_.interval;
  const Tensor next =
      where(round_.finite, where(grows, round_.scale * options_.growth, round_.scale), round_.scale * options_.backoff);
  scale_ = where(logical_and(isfinite(next), next >= FLT_MIN), next, round_.scale);
  finite_steps_ = where(grows, 0, count);
  return finite;
}

}  // namespace subgrad
