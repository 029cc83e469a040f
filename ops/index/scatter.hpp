#pragma once

#include <subgrad/core/tensor.hpp>
#include <subgrad/ops/operand.hpp>
#include <subgrad/ops/ties.hpp>

#include <optional>
#include <vector>

namespace subgrad {

// Each of these returns `x` with some elements changed, and is differentiable. The dtypes promote. If nothing else
// holds the elements of `x`, the result takes over their memory, so `x = scatter(std::move(x), ...)` copies nothing.
// A negative index counts from the end, and one out of range is a `ValueError`.

/// For axis 1, puts source[i, j, k] at [i, index[i, j, k], k]. The shapes are those of `scatter_add`, or the source is
/// one number. Of several values for one place the last stays, and only it gets a gradient.
Tensor scatter(Tensor x, const Tensor& index, const Operand& source, int64_t axis);

enum class ScatterReduction : uint8_t { sum, prod, mean, min, max };

constexpr const char* name_of(ScatterReduction reduction) {
  constexpr const char* names[] = {"sum", "prod", "mean", "min", "max"};
  return names[static_cast<int>(reduction)];
}

struct ScatterReduceOptions {
  /// Whether the element of `x` takes part. Without that, it stays only where no index points.
  bool include_self = true;
  /// For `min` and `max`. The element of `x` comes before those of the source.
  Ties ties = Ties::split;
};

/// Like `scatter`, but all the values for one place are reduced. A NaN wins an extreme, and a mean is floating.
Tensor scatter_reduce(Tensor x, const Tensor& index, const Operand& source, int64_t axis, ScatterReduction reduction,
                      const ScatterReduceOptions& options = {});

/// Adds slice j of `source` along `axis` to slice index[j] of `x`. The index is a vector, and its repeats add up.
Tensor index_add(Tensor x, const Tensor& index, const Tensor& source, int64_t axis);

struct IndexPutOptions {
  /// Adds the values to what is there.
  bool accumulate = false;
  /// The axis that the first index is for.
  int64_t axis = 0;
};

/// Python's `x[i, j] = values`, for integer tensors that broadcast together, or masks. The values broadcast to the
/// shape of `x(i, j)`. Of several for one place the last stays.
Tensor index_put(Tensor x, const std::vector<Tensor>& indices, const Operand& values,
                 const IndexPutOptions& options = {});

/// Python's `x[start:stop:step] = source` along `axis`. The source broadcasts to the shape of that slice.
Tensor slice_scatter(Tensor x, const Operand& source, int64_t axis, std::optional<int64_t> start,
                     std::optional<int64_t> stop = std::nullopt, int64_t step = 1);

}  // namespace subgrad
