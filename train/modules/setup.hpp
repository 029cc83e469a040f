#pragma once

// What layers share: the first values of their parameters, and the text of their sizes.

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// The variable of `draw()`, or under `skip_init` a placeholder.
Tensor drawn_parameter(const Shape& shape, FunctionRef<Tensor()> draw);

/// A variable that is uniform between -`bound` and `bound`.
Tensor uniform_parameter(const Shape& shape, double bound);
/// PyTorch's usual initialisation: uniform within 1 / sqrt(`fan`), where `fan` is how many inputs feed an output.
Tensor scaled_parameter(const Shape& shape, int64_t fan);

/// A single size stands alone.
inline std::string sizes_text(const Ints& sizes) { return sizes.size() == 1 ? text(sizes[0]) : text(sizes); }

}  // namespace subgrad::detail
