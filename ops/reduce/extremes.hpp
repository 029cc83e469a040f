#pragma once

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/tensor.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/ties.hpp>

#include <optional>

namespace subgrad {

struct ExtremeOptions {
  bool keepdims = false;
  Ties ties = Ties::split;
};

/// The smallest element over `axes`: NaN if there is one, and +inf (or the dtype's limit) of no elements.
/// Ties are counted over all the reduced axes at once.
Tensor reduce_min(const Tensor& x, const Axes& axes = all_axes, const ExtremeOptions& options = {});
/// The largest element over `axes`, by the same rules.
Tensor reduce_max(const Tensor& x, const Axes& axes = all_axes, const ExtremeOptions& options = {});

/// The int64 index of the first smallest element along `axis`, or its flat index without one. A NaN wins.
/// No elements to choose from is a `ValueError`.
Tensor argmin(const Tensor& x, std::optional<int64_t> axis = std::nullopt, const ReduceOptions& options = {});
/// The index of the first largest element, by the same rules.
Tensor argmax(const Tensor& x, std::optional<int64_t> axis = std::nullopt, const ReduceOptions& options = {});

}  // namespace subgrad
