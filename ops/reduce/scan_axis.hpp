#pragma once

// What the scans share.

#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/ops/ties.hpp>

namespace subgrad::detail {

/// A checked axis, and the way that a scan runs along it. First, last and earlier are meant in that order.
struct ScanAxis {
  size_t axis;
  bool reverse;

  int64_t signed_axis() const { return static_cast<int64_t>(axis); }
  ScanAxis turned() const { return {axis, !reverse}; }

  // These are recorded.
  Tensor first(const Tensor& x) const;
  Tensor all_but_last(const Tensor& x) const;
  Tensor all_but_first(const Tensor& x) const { return turned().all_but_last(x); }
  /// `x` after `count` zeros.
  Tensor after_zeros(const Tensor& x, int64_t count) const;
  /// In each place the element one step earlier, and zero in the first.
  Tensor earlier(const Tensor& x) const { return x.numel() == 0 ? x : all_but_last(after_zeros(x, 1)); }
};

/// The running fold of `x` as `dtype`, as a new untracked tensor.
Tensor run_scan(kernels::Scan how, const Tensor& x, int64_t axis, DType dtype);

/// `kind` of the inputs, which have one shape, as a new untracked tensor of `dtype`.
Tensor run_recurrence(kernels::Recurrence kind, DType dtype, InputList inputs, ScanAxis along);
/// Likewise for one input, with each element left out of its own result.
Tensor run_exclusive(kernels::Recurrence kind, DType dtype, const Tensor& x, ScanAxis along, Scalar identity);

/// The gradient of a scan in either mode, from the `rule(x, g)` of its inclusive mode, which may give any floats.
Tensor scan_gradient(const Backward& b, ScanAxis along, bool exclusive,
                     FunctionRef<Tensor(const Tensor&, const Tensor&)> rule);

/// The gradient of the inclusive running `extreme` of `x`, in recorded ops, as any floats. The scan starts anew where
/// the bool `joined`, if it is defined, does not hold.
Tensor running_extreme_gradient(const Tensor& x, const Tensor& extreme, const Tensor& g, ScanAxis along, Ties ties,
                                const Tensor& joined = {});

/// For rules: a recorded `linear_scan` of floats in which a zero in `a` selects, so that no inf or NaN gets past it.
Tensor gated_scan(const Tensor& a, const Tensor& b, ScanAxis along);
/// For rules: x * y, in which zero times an inf or a NaN is zero. Elsewhere it has the derivatives of a product.
Tensor gated_product(const Tensor& x, const Tensor& y);

}  // namespace subgrad::detail
