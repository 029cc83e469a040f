#pragma once

#include <subgrad/catch2.hpp>

#include "support/support.hpp"

namespace subgrad::test {

using Unary = std::function<Tensor(const Tensor&)>;
/// A gradient from the input and the upstream gradient.
using Rule = std::function<Tensor(const Tensor& x, const Tensor& g)>;

/// `forward` as one op, with a rule that may be wrong.
inline Unary with_rule(const Unary& forward, const Rule& rule) {
  const CustomOp op(
      "planted", [=](const Tensors& x) { return forward(x[0]); },
      [=](const CustomBackward& b) { return rule(b.input(), b.grad()); });
  return [op](const Tensor& x) { return op(x); };
}

inline Unary with_slope(const Unary& forward, double slope) {
  return with_rule(forward, [=](const Tensor& /*x*/, const Tensor& g) { return g * slope; });
}

inline Tensor largest(const Tensor& x) { return reduce_max(x); }

inline Unary largest_under(Ties ties) {
  return [=](const Tensor& x) { return reduce_max(x, all_axes, {.ties = ties}); };
}

inline Verdict is(const GradcheckReport& report, GradVerdict expected) {
  return {report.verdict == expected
              ? ""
              : "expected " + std::string(name_of(expected)) + ", but it " + Catch::Detail::stringify(report)};
}

}  // namespace subgrad::test
