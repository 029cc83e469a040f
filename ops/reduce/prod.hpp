#pragma once

#include <subgrad/ops/reduce/sum.hpp>

namespace subgrad {

/// The product over `axes`, 1 of no elements, in the dtype that `sum` gives. It overflows or underflows only if the
/// result does, and its derivatives are exact at zeros.
Tensor prod(const Tensor& x, const Axes& axes = all_axes, const SumOptions& options = {});

}  // namespace subgrad
