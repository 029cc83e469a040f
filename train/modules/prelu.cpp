#include <subgrad/autograd/grad.hpp>
#include <subgrad/ops/elementwise/rectifiers.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/train/modules/prelu.hpp>
#include <subgrad/train/settings.hpp>

namespace subgrad {

PReLU::PReLU(int64_t channels, const PReLUOptions& options)
    : weight(variable(
          full({detail::SettingsOf("PReLU").at_least("channels", channels, 1)}, options.slope, DType::float32))) {}

Tensor PReLU::operator()(const Tensor& input) const {
  return hooked(input, [&](const Tensor& x) { return prelu(x, weight); });
}

void PReLU::name_parts(Parts& parts) { parts.parameter("weight", weight); }

std::string PReLU::settings() const { return detail::text(weight.numel()); }

}  // namespace subgrad
