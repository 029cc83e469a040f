#pragma once

#include <subgrad/ops/reduce/extremes.hpp>

namespace subgrad {

// Reductions of only the elements where the bool `mask` holds, which broadcasts with `x`. The others have no effect
// and get a gradient of 0, even if they are infinite or NaN. If none is left, the result is that of no elements.

Tensor masked_sum(const Tensor& x, const Tensor& mask, const Axes& axes = all_axes, const ReduceOptions& options = {});
Tensor masked_mean(const Tensor& x, const Tensor& mask, const Axes& axes = all_axes, const ReduceOptions& options = {});
Tensor masked_min(const Tensor& x, const Tensor& mask, const Axes& axes = all_axes, const ExtremeOptions& options = {});
Tensor masked_max(const Tensor& x, const Tensor& mask, const Axes& axes = all_axes, const ExtremeOptions& options = {});

// The same, of the elements that are not NaN.

Tensor nansum(const Tensor& x, const Axes& axes = all_axes, const ReduceOptions& options = {});
Tensor nanmean(const Tensor& x, const Axes& axes = all_axes, const ReduceOptions& options = {});
Tensor nanmin(const Tensor& x, const Axes& axes = all_axes, const ExtremeOptions& options = {});
Tensor nanmax(const Tensor& x, const Axes& axes = all_axes, const ExtremeOptions& options = {});

}  // namespace subgrad
