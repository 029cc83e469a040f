#include <subgrad/autograd/autocast.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/modules/lora.hpp>
#include <subgrad/train/settings.hpp>

#include <cmath>
#include <limits>

namespace subgrad {

using namespace detail;

namespace {

Linear factor_beside(const Tensor& weight, int64_t inputs, int64_t outputs) {
  const DefaultDevice device(weight.device());
  return cast(Linear(inputs, outputs, {.bias = false}), compute_dtype(weight.dtype()));
}

}  // namespace

LoraLinear::LoraLinear(Linear layer, const LoraOptions& options)
    : base(std::move(layer)),
      lora_a(
          factor_beside(base.weight, base.weight.size(1), SettingsOf("LoraLinear").at_least("rank", options.rank, 1))),
      lora_b(factor_beside(base.weight, options.rank, base.weight.size(0))),
      scale_(options.alpha / static_cast<double>(options.rank)),
      dropout_(SettingsOf("LoraLinear").probability("dropout", options.dropout)) {
  if (!(std::abs(options.alpha) <= std::numeric_limits<float>::max()))
    SettingsOf("LoraLinear").refuse("alpha must be finite in float32, not ", options.alpha);
  const NoGrad no_grad;
  assign(lora_b.weight, 0);
  base.freeze();
}

Tensor LoraLinear::operator()(const Tensor& input) const {
  return hooked(input, [&](const Tensor& x) {
    const Tensor y = base(x);
    return cast(y + lora_b(lora_a(dropout_(x)) * scale_), y.dtype());
  });
}

Linear LoraLinear::merged() const {
  const NoGrad no_grad;
  const Autocast exact(DType::float32);
  Linear layer = clone(base);
  add_in_place(layer.weight, matmul(lora_b.weight * scale_, lora_a.weight));
  return layer;
}

void LoraLinear::name_parts(Parts& parts) {
  parts.module("", base);
  parts.module("lora_dropout", dropout_);
  parts.module("lora_A", lora_a);
  parts.module("lora_B", lora_b);
}

std::string LoraLinear::settings() const { return text("rank ", lora_a.weight.size(0), ", scale ", scale_); }

}  // namespace subgrad
