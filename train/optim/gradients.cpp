#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/optim/gradients.hpp>

#include <unordered_set>

namespace subgrad::detail {

std::optional<GradientRows> gradient_rows(const Tensor& parameter) {
  if (!is_variable(parameter)) return std::nullopt;
  return variable_behind(parameter).rows([&](const std::vector<GradientRows>& terms) {
    const ComposedOp unobserved("gradient_rows", {parameter});
    std::vector<Tensor> ids;
    std::vector<Tensor> values;
    for (const GradientRows& term : terms) {
      ids.push_back(where(term.ids < 0, term.ids + parameter.size(0), term.ids));
      values.push_back(term.values);
    }
    const Unique rows = unique(concat(ids));
    return GradientRows{contiguous(rows.values), segment_sum(concat(values), rows.inverse, rows.values.numel())};
  });
}

Tensor stored_gradient(const Tensor& parameter) {
  const std::optional<GradientRows> rows = gradient_rows(parameter);
  return rows ? rows->values : parameter.grad();
}

std::vector<Tensor> distinct_gradients(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> gradients;
  std::unordered_set<const TensorBody*> seen;
  for (const Tensor& parameter : parameters) {
    if (parameter.has_grad() && seen.insert(&body_of(parameter)).second)
      gradients.push_back(stored_gradient(parameter));
  }
  return gradients;
}

void combine_in_place(kernels::Elementwise op, const Tensor& gradient, const Tensor& number) {
  declare_write(gradient);
  launch(kernels::Map{op, compute_dtype(gradient.dtype())}, {gradient}, {gradient, number});
}

}  // namespace subgrad::detail
