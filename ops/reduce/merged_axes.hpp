#pragma once

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// Sees a tensor as [outer, count, inner], with all the reduced axes in the middle. That is a view if they are
/// adjacent.
class MergedAxes {
 public:
  MergedAxes(const Shape& shape, AxisSet axes);

  const Shape& shape() const { return merged_; }
  int64_t count() const { return merged_[1]; }
  Shape result_shape() const { return {merged_[0], 1, merged_[2]}; }

  Tensor merge(const Tensor& x) const;
  Tensor restore(const Tensor& x) const;

 private:
  Ints order_;
  Shape permuted_;
  Shape merged_{1, 1, 1};
};

}  // namespace subgrad::detail
