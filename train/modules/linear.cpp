#include <subgrad/autograd/engine/variable.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/placeholder.hpp>
#include <subgrad/ops/elementwise/map.hpp>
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

Tensor Linear::operator()(const Tensor& input) const {
  return hooked(input, [&](const Tensor& x) { return linear(x, weight, bias); });
}

void Linear::name_parts(Parts& parts) {
  parts.parameter("weight", weight);
  parts.parameter("bias", bias);
}

std::string Linear::settings() const {
  return text(weight.size(1), ", ", weight.size(0), bias.defined() ? "" : ", no bias");
}

Embedding::Embedding(int64_t rows, int64_t width, const EmbeddingOptions& options) : options_(options) {
  const SettingsOf check("Embedding");
  if (options.max_norm) check.not_negative("max_norm", *options.max_norm);
  if (!(options.norm_type > 0)) check.refuse("norm_type must be above 0, not ", options.norm_type);
  const Shape shape{check.at_least("rows", rows, 0), check.at_least("width", width, 0)};
  weight = drawn_parameter(shape, [&] { return randn(shape); });
  if (const auto index = options.padding_index) {
    if (*index < -rows || *index >= rows) {
      check.refuse("padding_index ", *index, " is out of range for ", rows, " rows");
    }
    options_.padding_index = *index < 0 ? *index + rows : *index;
    if (!is_placeholder(weight)) assign(detach(weight)[*options_.padding_index], 0);
  }
}

void Embedding::limit_norms(const Tensor& indices) const {
  const NoGrad no_grad;
  const Tensor rows = reshape(indices, {indices.numel()});
  const Tensor norms = norm(widened(weight), 1, {.p = options_.norm_type});
  const Tensor uses = scatter_add(zeros_like(norms), rows, ones_like(rows, norms.dtype()), 0);
  const Tensor too_long = logical_and(uses > 0, norms > *options_.max_norm);
  // The margin is PyTorch's.
  mul_in_place(weight, unsqueeze(where(too_long, *options_.max_norm / (norms + 1e-7), 1), 1));
}

Tensor Embedding::operator()(const Tensor& input) const {
  return hooked(input, [&](const Tensor& indices) {
    if (options_.max_norm) limit_norms(indices);
    if (options_.sparse && is_variable(weight)) variable_behind(weight).keep_rows_apart();
    Tensor y = take(weight, indices, 0);
    const std::optional<int64_t> padding = options_.padding_index;
    if (!padding || !y.requires_grad()) return y;
    const Tensor wide = unsqueeze(cast(indices, DType::int64), -1);
    return where(logical_or(wide == *padding, wide == *padding - weight.size(0)), detach(y), y);
  });
}

void Embedding::name_parts(Parts& parts) { parts.parameter("weight", weight); }

std::string Embedding::settings() const {
  return text(weight.size(0), ", ", weight.size(1),
              options_.padding_index ? text(", padding index ", *options_.padding_index) : "",
              options_.max_norm ? text(", max norm ", *options_.max_norm) : "", options_.sparse ? ", sparse" : "");
}

}  // namespace subgrad
