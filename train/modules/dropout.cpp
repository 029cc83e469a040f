#include <subgrad/core/base/fail.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/modules/dropout.hpp>
#include <subgrad/train/settings.hpp>

namespace subgrad {

Dropout::Dropout(double p) : p_(detail::SettingsOf("Dropout").probability("p", p)) {}

Tensor Dropout::operator()(const Tensor& input) const {
  return hooked(input, [&](const Tensor& x) { return training() && p_ > 0 ? dropout(x, p_) : x; });
}

std::string Dropout::settings() const { return detail::text(p_); }

}  // namespace subgrad
