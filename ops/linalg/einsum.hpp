#pragma once

#include <subgrad/core/tensor.hpp>

#include <string_view>
#include <vector>

namespace subgrad {

/// Sums of products in NumPy's notation, as in `einsum("bij,bjk->bik", {a, b})`. `...` stands for further axes, and an
/// axis of size 1 broadcasts. The operands are multiplied in pairs, in an order that keeps the work small.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

}  // namespace subgrad
