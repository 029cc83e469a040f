#pragma once

// Holds a device against the CPU, op by op.

#include <subgrad/ops/table/table.hpp>

#include <string>
#include <vector>

namespace subgrad::detail {

struct SelftestOptions {
  /// On the CPU, the composed form of each op is held against its fused kernels.
  Device device;
  /// Whether the device runs nothing, so that there is nothing to compare.
  bool compiles_only = false;
  std::vector<DType> dtypes = {std::begin(all_dtypes), std::end(all_dtypes)};
  int64_t max_size = INT64_MAX;
};

struct SelftestResult {
  int64_t trials = 0;
  /// Those that need a dtype which the device lacks.
  int64_t skipped = 0;
  /// The kernels that no earlier op had used.
  int64_t kernels = 0;
  /// A line for each trial that failed.
  std::vector<std::string> failures;
};

SelftestResult selftest(const OpRow& row, const SelftestOptions& options);

}  // namespace subgrad::detail
