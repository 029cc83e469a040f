#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/copies.hpp>

#include <numeric>

#include "support/gradients.hpp"
#include "support/inputs.hpp"

namespace subgrad::test {
namespace {

Tensors variables_of(Tensors inputs) {
  for (Tensor& input : inputs) input = variable(input);
  return inputs;
}

/// The slope of sum(f * weights) along each element of one input.
Tensor central_differences(Function f, Tensors inputs, size_t which, const Reals& weights) {
  constexpr Real step = 0x1p-17;
  const Shape shape = inputs[which].shape();
  const Reals start = values_of(inputs[which]);
  const auto height = [&](size_t i, Real shift) {
    Reals moved = start;
    moved[i] += shift;
    inputs[which] = tensor_of(moved, shape, DType::float64);
    const Reals y = values_of(f(variables_of(inputs)));
    return std::inner_product(y.begin(), y.end(), weights.begin(), Real{0});
  };
  Reals slopes(start.size());
  for (size_t i = 0; i < slopes.size(); ++i) slopes[i] = (height(i, step) - height(i, -step)) / (2 * step);
  return tensor_of(slopes, shape, DType::float64);
}

Verdict matches_first_differences(Function f, const Tensors& inputs, const char* label) {
  // Random weights, since an upstream gradient of all ones hides errors.
  const Tensor weights = Draw(5).tensor(f(variables_of(inputs)).shape(), DType::float64, Fill::noise);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Expected expected = about(central_differences(f, inputs, i, values_of(weights)), 1e-6);
    const auto of_one_input = [&](const Tensor& x) {
      Tensors arguments = variables_of(inputs);
      arguments[i] = x;
      return f(arguments);
    };
    const Verdict verdict = has_gradient(of_one_input, inputs[i], weights, expected);
    if (!verdict) return {detail::text(label, " derivative for input ", i, ": ", verdict)};
  }
  return {};
}

}  // namespace

Tensor gradient_of(detail::FunctionRef<Tensor(const Tensor&)> f, const Tensor& x, const Tensor& upstream,
                   bool create_graph) {
  const Tensor leaf = variable(x);
  return grad(f(leaf), {leaf}, {.grad_output = upstream, .create_graph = create_graph})[0];
}

Verdict has_gradient(detail::FunctionRef<Tensor(const Tensor&)> f, const Tensor& x, const Tensor& upstream,
                     const Expected& expected) {
  for (const bool create_graph : {false, true}) {
    const Verdict verdict = computes([&] { return gradient_of(f, x, upstream, create_graph); }, expected);
    if (!verdict) return {detail::text(create_graph ? "with" : "without", " create_graph: ", verdict)};
  }
  return {};
}

Verdict matches_differences(Function f, const Tensors& inputs) {
  Verdict verdict = matches_first_differences(f, inputs, "first");
  for (size_t i = 0; verdict && i < inputs.size(); ++i) {
    // The result is its own upstream gradient, so that even a linear rule has to be differentiable.
    const auto slope = [&](const Tensors& x) {
      const Tensor y = f(x);
      return grad(y, {x[i]}, {.grad_output = y, .create_graph = true})[0];
    };
    verdict = matches_first_differences(slope, inputs, "second");
  }
  return verdict;
}

}  // namespace subgrad::test
