#pragma once

// Kernels that compute only in a narrow float, written in each way that users write them, with faults to plant.

#include <cmath>
#include <numbers>

#include "check/gradcheck/support.hpp"

namespace subgrad::test {

using Forward = std::function<Tensor(const Tensors&)>;
/// The gradients from the inputs and the upstream gradient.
using Gradients = std::function<Tensors(const Tensors&, const Tensor&)>;

inline constexpr DType narrow_dtypes[] = {DType::float32, DType::float16, DType::bfloat16};

enum class Form : uint8_t {
  refuses,         ///< it throws on float64
  wrapped,         ///< the same, behind casts to its dtype
  returns_narrow,  ///< it casts its inputs
  hidden,          ///< it casts its inputs, and its result to float64
};
inline constexpr Form forms[] = {Form::refuses, Form::wrapped, Form::returns_narrow, Form::hidden};

inline Tensors cast_all(Tensors tensors, DType dtype) {
  for (Tensor& x : tensors) x = cast(x, dtype);
  return tensors;
}

/// The gradients that the ops of `forward` give, in the dtype of the inputs, times `factor`.
inline Gradients gradients_of(const Forward& forward, double factor = 1) {
  return [=](Tensors inputs, const Tensor& upstream) {
    const GradMode recording(true);
    for (Tensor& x : inputs) x = variable(detach(x));
    Tensors gradients = grad(forward(inputs), inputs, {.grad_output = upstream});
    for (Tensor& g : gradients) g = factor == 1 ? g : cast(cast(g, DType::float64) * factor, g.dtype());
    return gradients;
  };
}

/// The black box. `calls` counts its forward and backward passes.
inline Forward narrow_kernel(const Forward& forward, const Gradients& gradients, DType dtype, Form form,
                             int64_t* calls = nullptr) {
  return [=](const Tensors& arguments) {
    const CustomOp op(
        "kernel",
        [=](const Tensors& inputs) {
          if (form <= Form::wrapped && inputs[0].dtype() != dtype) throw DTypeError("kernel: no such dtype");
          if (calls != nullptr) ++*calls;
          return cast(forward(cast_all(inputs, dtype)), form == Form::hidden ? DType::float64 : dtype);
        },
        [=, count = arguments.size()](const CustomBackward& b) {
          if (calls != nullptr) ++*calls;
          Tensors inputs;
          for (size_t i = 0; i < count; ++i) inputs.push_back(b.input(i));
          return cast_all(gradients(cast_all(inputs, dtype), cast(b.grad(), dtype)), inputs[0].dtype());
        });
    return op.call(form == Form::wrapped ? cast_all(arguments, dtype) : arguments)[0];
  };
}

/// What a kernel takes.
enum class Takes : uint8_t { any, positive, pair, factors, affine };

struct Family {
  const char* name;
  Forward forward;
  Takes takes = Takes::any;
};

/// Ordinary kernels of a matrix. Those that are written in several ops round after each.
inline std::vector<Family> families() {
  using V = const Tensors&;
  return {
      {"exp", [](V v) { return exp(v[0]); }},
      {"sin", [](V v) { return sin(v[0]); }},
      {"tanh", [](V v) { return tanh(v[0]); }},
      {"sigmoid", [](V v) { return sigmoid(v[0]); }},
      {"gelu", [](V v) { return gelu(v[0]); }},
      {"gelu in steps",
       [](V v) { return 0.5 * v[0] * (1 + tanh(0.79788456 * (v[0] + 0.044715 * v[0] * v[0] * v[0]))); }},
      {"softplus in steps", [](V v) { return log(1 + exp(v[0])); }},
      {"log", [](V v) { return log(v[0]); }, Takes::positive},
      {"sqrt", [](V v) { return sqrt(v[0]); }, Takes::positive},
      {"reciprocal", [](V v) { return 1 / v[0]; }, Takes::positive},
      {"multiply", [](V v) { return v[0] * v[1]; }, Takes::pair},
      {"sum", [](V v) { return sum(v[0]); }},
      {"sum of positives", [](V v) { return sum(v[0]); }, Takes::positive},
      {"mean", [](V v) { return mean(v[0]); }},
      {"mean of squares", [](V v) { return mean(v[0] * v[0]); }},
      {"cumsum", [](V v) { return cumsum(reshape(v[0], {-1}), 0); }},
      {"softmax", [](V v) { return softmax(v[0]); }},
      {"softmax in steps", [](V v) { return exp(v[0]) / sum(exp(v[0]), 1, {.keepdims = true}); }},
      {"logsumexp", [](V v) { return logsumexp(v[0], 1); }},
      {"layer_norm", [](V v) { return layer_norm(v[0], v[1], v[2]); }, Takes::affine},
      {"matmul", [](V v) { return matmul(v[0], v[1]); }, Takes::factors},
      {"max, split", [](V v) { return reduce_max(v[0]); }},
      {"max of rows, first", [](V v) { return reduce_max(v[0], 1, {.ties = Ties::first}); }},
      {"min, last", [](V v) { return reduce_min(v[0], all_axes, {.ties = Ties::last}); }},
      {"cummax", [](V v) { return cummax(v[0], 1); }},
      {"maximum", [](V v) { return maximum(v[0], v[1]); }, Takes::pair},
      {"minimum, first", [](V v) { return minimum(v[0], v[1], {.ties = Ties::first}); }, Takes::pair},
      {"relu", [](V v) { return relu(v[0]); }},
      {"abs", [](V v) { return abs(v[0]); }},
      {"clamp", [](V v) { return clamp(v[0], -1, 1); }},
  };
}

/// Seeded inputs of 3 to 4,096 elements: normal with a deviation of 0.1 to 2, or else multiples of a half.
inline Tensors draw_inputs(Draw& draw, Takes takes, bool tied) {
  const int64_t rows = draw.one_of(Ints{1, 1, 2, 5, 16, 32});
  const int64_t columns = draw.one_of(Ints{3, 4, 8, 17, 50, 128});
  const double deviation = draw.one_of(std::vector{0.1, 1.0, 1.0, 2.0});
  const auto values = [&](const Shape& shape) {
    std::vector<double> all(numel(shape));
    for (double& value : all) {
      const double radius = std::sqrt(-2 * std::log(1 - draw.unit()));
      value = tied ? 0.5 * static_cast<double>(draw.between(-3, 3))
                   : deviation * radius * std::cos(2 * std::numbers::pi * draw.unit());
      if (takes == Takes::positive) value = std::abs(value) + (tied ? 0.5 : 0.01);
    }
    return tensor(all, shape);
  };
  Tensors inputs{values({rows, columns})};
  if (takes == Takes::pair) inputs.push_back(values({rows, columns}));
  if (takes == Takes::factors) inputs.push_back(values({columns, draw.between(1, 16)}));
  while (takes == Takes::affine && inputs.size() < 3) inputs.push_back(values({columns}));
  return inputs;
}

/// One seeded kernel with its inputs.
struct NarrowCase {
  NarrowCase(uint64_t case_seed, DType kernel_dtype) : seed(case_seed), dtype(kernel_dtype) {
    static const std::vector<Family> all = families();
    Draw draw(seed);
    family = all[seed % all.size()];
    form = draw.one_of(forms);
    inputs = draw_inputs(draw, family.takes, draw.between(0, 2) == 0);
    if (form == Form::refuses || draw.coin()) inputs = cast_all(inputs, dtype);
  }

  /// Checks the kernel with its gradient multiplied by `factor`.
  GradcheckReport check(double factor = 1, int64_t* calls = nullptr) const {
    return gradcheck(narrow_kernel(family.forward, gradients_of(family.forward, factor), dtype, form, calls), inputs,
                     {.seed = seed});
  }

  uint64_t seed;
  DType dtype;
  Family family;
  Form form;
  Tensors inputs;
};

}  // namespace subgrad::test
