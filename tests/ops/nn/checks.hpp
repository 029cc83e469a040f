#pragma once

// What the tests of the layer ops share.

#include <cmath>

#include "support/support.hpp"

namespace subgrad::test {

/// Sums of terms, each allowed a few roundings of the magnitude of its terms.
class Totals {
 public:
  explicit Totals(const Shape& shape) : shape_(shape), values_(numel(shape)), magnitudes_(values_.size()) {}

  void add(int64_t at, Real term) {
    values_.data()[at] += term;
    magnitudes_.data()[at] += static_cast<double>(term < 0 ? -term : term);
  }
  Expected expected(DType dtype) const {
    std::vector<double> slack = magnitudes_;
    for (double& each : slack) each *= dtype == DType::float64 ? 1e-14 : 4e-6;
    return {values_, slack, shape_, dtype};
  }

 private:
  Shape shape_;
  Reals values_;
  std::vector<double> magnitudes_;
};

/// `f` as a function of one of its inputs.
inline auto of_input(Function f, const Tensors& inputs, size_t which) {
  return [f, &inputs, which](const Tensor& x) {
    Tensors arguments = inputs;
    arguments[which] = x;
    return f(arguments);
  };
}

inline Tensors cast_all(Tensors inputs, DType dtype) {
  for (Tensor& input : inputs) input = reference::cast(input, dtype);
  return inputs;
}

/// Whether each gradient, fused and composed, is within `tolerance` of the composed one in float64.
inline Verdict rules_agree(Function f, const Tensors& inputs, Draw& draw, double tolerance) {
  const Tensor y = f(inputs);
  const Tensor upstream = draw.strided(y.shape(), y.dtype(), Fill::noise);
  const Tensors wide = cast_all(inputs, DType::float64);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor exact = gradient_of(of_input(f, wide, i), wide[i], reference::cast(upstream, DType::float64), true);
    const Verdict verdict = has_gradient(of_input(f, inputs, i), inputs[i], upstream,
                                         about(reference::cast(exact, inputs[i].dtype()), tolerance));
    if (!verdict) return {"input " + std::to_string(i) + ": " + verdict.fault};
  }
  return {};
}

/// Whether the result and each gradient have the same bits at any thread count.
inline Verdict repeats_on_threads(Function f, const Tensors& inputs) {
  const Tensor y = f(inputs);
  const Tensor upstream = Draw(1).tensor(y.shape(), y.dtype(), Fill::noise);
  Verdict verdict = ignores_thread_count([&] { return f(inputs); });
  for (size_t i = 0; verdict && i < inputs.size(); ++i) {
    verdict = ignores_thread_count([&] { return gradient_of(of_input(f, inputs, i), inputs[i], upstream); });
  }
  return verdict;
}

inline Tensors noise(Draw& draw, std::initializer_list<Shape> shapes, DType dtype = DType::float64) {
  Tensors inputs;
  for (const Shape& shape : shapes) inputs.push_back(draw.strided(shape, dtype, Fill::noise));
  return inputs;
}

inline DType either_float(Draw& draw) { return draw.coin() ? DType::float32 : DType::float64; }

}  // namespace subgrad::test
