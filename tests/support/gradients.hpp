#pragma once

#include "support/compare.hpp"

namespace subgrad::test {

using Tensors = std::vector<Tensor>;
using Function = detail::FunctionRef<Tensor(const Tensors&)>;

/// The gradient of `f` at `x` for an upstream gradient. With `create_graph`, ops take their composed rule.
Tensor gradient_of(detail::FunctionRef<Tensor(const Tensor&)> f, const Tensor& x, const Tensor& upstream,
                   bool create_graph = false);

/// Whether that gradient is as expected on each ISA, with `create_graph` and without.
Verdict has_gradient(detail::FunctionRef<Tensor(const Tensor&)> f, const Tensor& x, const Tensor& upstream,
                     const Expected& expected);

/// Whether central differences confirm the first and second derivatives of `f` at the float64 `inputs`.
Verdict matches_differences(Function f, const Tensors& inputs);

}  // namespace subgrad::test
