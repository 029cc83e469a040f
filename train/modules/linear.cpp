#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/modules/linear.hpp>
#include <subgrad/train/modules/setup.hpp>
#include <subgrad/train/settings.hpp>

namespace subgrad {

using namespace detail;

Linear::Linear(int64_t inputs, int64_t outputs, const LinearOptions& options) {
  const SettingsOf check("Linear");
  weight = scaled_parameter({check.at_least("outputs", outputs, 0), check.at_least("inputs", inputs, 0)}, inputs);
  if (options.bias) bias = scaled_parameter({outputs}, inputs);
}

Tensor Linear::operator()(const Tensor& x) const { return linear(x, weight, bias); }

void Linear::name_parts(Parts& parts) {
  parts.parameter("weight", weight);
  parts.parameter("bias", bias);
}

std::string Linear::settings() const {
  return text(weight.size(1), ", ", weight.size(0), bias.defined() ? "" : ", no bias");
}

Embedding::Embedding(int64_t rows, int64_t width, const EmbeddingOptions& options) {
  const SettingsOf check("Embedding");
  const Tensor values = randn({check.at_least("rows", rows, 0), check.at_least("width", width, 0)});
  if (const auto index = options.padding_index) {
    if (*index < -rows || *index >= rows) {
      check.refuse("padding_index ", *index, " is out of range for ", rows, " rows");
    }
    padding_ = *index < 0 ? *index + rows : *index;
    assign(values[*padding_], 0);
  }
  weight = variable(values);
}

Tensor Embedding::operator()(const Tensor& indices) const {
  Tensor y = take(weight, indices, 0);
  if (!padding_ || !y.requires_grad()) return y;
  const Tensor wide = unsqueeze(cast(indices, DType::int64), -1);
  return where(logical_or(wide == *padding_, wide == *padding_ - weight.size(0)), detach(y), y);
}

void Embedding::name_parts(Parts& parts) { parts.parameter("weight", weight); }

std::string Embedding::settings() const {
  return text(weight.size(0), ", ", weight.size(1), padding_ ? text(", padding index ", *padding_) : "");
}

}  // namespace subgrad
