#pragma once

// What the reductions and scans share.

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/scalar.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/core/tensor.hpp>
#include <subgrad/ops/ties.hpp>

#include <optional>

namespace subgrad::detail {

/// The fold of no elements of `dtype`.
Scalar identity_of(kernels::Fold fold, DType dtype);

/// The reduction of `x`, as a new untracked tensor of `dtype`.
Tensor run_reduce(const kernels::Reduce& how, const Tensor& x, bool keepdims, DType dtype,
                  const Tensor& workspace = {});

/// A reduction's result, or its gradient, as a view with the reduced axes of `input` back in place at size 1.
Tensor with_kept_axes(const Tensor& reduced, const Shape& input, AxisSet axes);

/// The dtype of a sum or a product of `x`: the one asked for, or else that of `x`, with at least 32 bits for integers.
DType sum_dtype(const Tensor& x, std::optional<DType> asked);

/// `x`, ready for a kernel that computes a result of `dtype` from its elements cast to `dtype`.
Tensor cast_for_kernel(const Tensor& x, DType dtype);

/// The rule for ties: where the bool `hits` holds, what that element gets of `g`, and 0 elsewhere. The hits along
/// `axes` compete, and `g` has size 1 there.
Tensor given_to(const Tensor& hits, const Tensor& g, AxisSet axes, Ties ties);
/// Keeps one true element of `hits` in each slice along `axes`: the first or the last, as `ties` says.
Tensor winner_among(const Tensor& hits, AxisSet axes, Ties ties);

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
