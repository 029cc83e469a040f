#pragma once

// The recorded ops behind all scatters. The index has the shape of the source, as `x` has in all axes but `axis`.

#include <subgrad/autograd/engine/backward.hpp>
#include <subgrad/ops/index/scatter.hpp>

namespace subgrad::detail {

/// `scatter`.
Tensor put_at(Tensor x, const Tensor& index, const Tensor& source, size_t axis);

/// What an element of `x` is to a reduction that lands on it.
enum class Self : uint8_t {
  included,
  left_out,
  identity,  ///< left out too, but it is untracked and holds the identity already, and the indices have been checked
};

struct Folding {
  size_t axis;
  ScatterReduction reduction;
  Self self = Self::included;
  Ties ties = Ties::split;
};

/// `scatter_reduce`.
Tensor fold_at(Tensor x, const Tensor& index, const Tensor& source, const Folding& how);

/// For an op that owns the handle `x`: its values as a contiguous, untracked tensor of `dtype` that may be overwritten.
/// They are copied only if something else can see them.
Tensor taken_over(Tensor& x, DType dtype);

/// For a rule: the upstream gradient, as a tensor that an op can take over if nothing else needs it. The rule must not
/// read `b.grad()` afterwards.
Tensor spent_grad(Backward& b);

}  // namespace subgrad::detail
