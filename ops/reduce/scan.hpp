#pragma once

#include <subgrad/core/tensor.hpp>
#include <subgrad/ops/ties.hpp>

#include <optional>

namespace subgrad {

// Each result of a scan is the matching reduction of its prefix, in value and in gradient, at linear cost.

struct ScanOptions {
  /// Leaves each element out of its own result, so that the first result is the identity.
  bool exclusive = false;
  /// Runs from the end of the axis to its start.
  bool reverse = false;
  /// The dtype of the result, as for `sum`.
  std::optional<DType> dtype = std::nullopt;
};

/// The running sum along `axis`.
Tensor cumsum(const Tensor& x, int64_t axis, const ScanOptions& options = {});
/// The running product along `axis`, taken in order in float64 or int64. Its derivatives are exact at zeros.
Tensor cumprod(const Tensor& x, int64_t axis, const ScanOptions& options = {});

struct ExtremeScanOptions {
  bool exclusive = false;
  bool reverse = false;
  /// `first` and `last` go by index, also in a reverse scan.
  Ties ties = Ties::split;
};

/// The running minimum along `axis`, which is NaN from the first NaN on. The identity is +inf, or the dtype's limit.
Tensor cummin(const Tensor& x, int64_t axis, const ExtremeScanOptions& options = {});
/// The running maximum along `axis`, by the same rules.
Tensor cummax(const Tensor& x, int64_t axis, const ExtremeScanOptions& options = {});

struct ArgScanOptions {
  bool reverse = false;
  /// Of a tie, takes the highest index, as PyTorch does, and not the lowest, as `argmin` does.
  bool last = false;
};

/// The int64 index along `axis` of the element that holds each result of `cummin`. NaNs tie, as do -0 and +0.
Tensor cumargmin(const Tensor& x, int64_t axis, const ArgScanOptions& options = {});
/// The same for `cummax`.
Tensor cumargmax(const Tensor& x, int64_t axis, const ArgScanOptions& options = {});

struct LogScanOptions {
  bool exclusive = false;
  bool reverse = false;
};

/// log(cumsum(exp(x))) without overflow or underflow. An element of -inf adds nothing, and has gradient 0.
Tensor logcumsumexp(const Tensor& x, int64_t axis, const LogScanOptions& options = {});

struct LinearScanOptions {
  bool reverse = false;
};

/// h[t] = a[t] * h[t - 1] + b[t] along `axis`, from h = 0, taken in order in float64 or int64. `a` and `b` broadcast.
Tensor linear_scan(const Tensor& a, const Tensor& b, int64_t axis, const LinearScanOptions& options = {});

}  // namespace subgrad
