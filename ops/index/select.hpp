#pragma once

#include <subgrad/core/tensor.hpp>

#include <optional>

namespace subgrad {

// The sizes of these results depend on the data, so on a device each of these ops waits for it.

/// The int64 indices of the elements that are not zero, as [count, rank], in row-major order. A NaN is not zero.
Tensor nonzero(const Tensor& x);
/// The elements of `x` where the bool `mask` holds, as a vector in row-major order. The two broadcast.
Tensor masked_select(const Tensor& x, const Tensor& mask);
/// The slices of `x` where the bool `mask` holds. It has the sizes of the axes from `axis` on, which become one axis.
Tensor compress(const Tensor& x, const Tensor& mask, int64_t axis = 0);

/// `auto [values, inverse, counts, first] = unique(x);` All but the values are int64.
struct Unique {
  /// The gradient of each goes to its first occurrence.
  Tensor values;
  /// For each element or slice of `x`, its place among the values.
  Tensor inverse;
  Tensor counts;
  /// Where each value first occurs: along the axis, or as a flat index.
  Tensor first;
};

struct UniqueOptions {
  /// In the order of `sort`, or else in the order in which they first occur.
  bool sorted = true;
};

/// The distinct slices along `axis`, or the distinct elements without one. All NaNs are one value, as are -0 and +0.
Unique unique(const Tensor& x, std::optional<int64_t> axis = std::nullopt, const UniqueOptions& options = {});

struct BincountOptions {
  /// What each element adds in place of 1. The result then has the dtype of their `sum`, and is differentiable.
  Tensor weights = {};
  int64_t min_length = 0;
};

/// How often each number from 0 to the largest occurs in the integer vector `x`, as int64. None may be negative.
Tensor bincount(const Tensor& x, const BincountOptions& options = {});

}  // namespace subgrad
