#pragma once

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/tensor.hpp>

#include <optional>

namespace subgrad {

struct ReduceOptions {
  bool keepdims = false;
};

struct SumOptions {
  bool keepdims = false;
  /// The dtype of the result. The elements are cast to it first.
  std::optional<DType> dtype = std::nullopt;
};

/// The sum over `axes`, 0 of no elements. Bool and integers under 32 bits give int32; the rest keep their dtype.
Tensor sum(const Tensor& x, const Axes& axes = all_axes, const SumOptions& options = {});
/// The mean over `axes`, NaN of no elements. Bool and integers give float32, from a total that cannot wrap.
Tensor mean(const Tensor& x, const Axes& axes = all_axes, const SumOptions& options = {});

}  // namespace subgrad
