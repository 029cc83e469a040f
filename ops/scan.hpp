#pragma once

#include <subgrad/core/tensor.hpp>

#include <optional>

namespace subgrad {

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

}  // namespace subgrad
