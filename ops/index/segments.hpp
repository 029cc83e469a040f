#pragma once

#include <subgrad/core/tensor.hpp>
#include <subgrad/ops/ties.hpp>

namespace subgrad {

// Row i of each result reduces the rows of `x` whose id is i. `ids` has an integer for each row, in any order, from 0
// to `count` - 1; any other is a `ValueError`. An empty segment passes no gradient back.

/// The sum of each segment, in the dtype that `sum` gives. That of an empty one is 0.
Tensor segment_sum(const Tensor& x, const Tensor& ids, int64_t count);
/// The mean of each segment; integers give float32. That of an empty one is 0, as its sum is.
Tensor segment_mean(const Tensor& x, const Tensor& ids, int64_t count);

struct SegmentOptions {
  /// `first` and `last` go by the rows of `x`.
  Ties ties = Ties::split;
};

/// The minimum of each segment: NaN if it holds one, and +inf (or the dtype's limit) if it is empty.
Tensor segment_min(const Tensor& x, const Tensor& ids, int64_t count, const SegmentOptions& options = {});
/// The maximum of each segment, by the same rules.
Tensor segment_max(const Tensor& x, const Tensor& ids, int64_t count, const SegmentOptions& options = {});

// These scans start anew wherever the id changes, and nothing crosses such a border, not even a NaN. The shape of `x`
// starts with that of `ids`, and they run along the last axis of `ids`.

struct SegmentScanOptions {
  bool exclusive = false;
  bool reverse = false;
  /// For the extremes, as in `cummin`.
  Ties ties = Ties::split;
};

Tensor segment_cumsum(const Tensor& x, const Tensor& ids, const SegmentScanOptions& options = {});
Tensor segment_cummin(const Tensor& x, const Tensor& ids, const SegmentScanOptions& options = {});
Tensor segment_cummax(const Tensor& x, const Tensor& ids, const SegmentScanOptions& options = {});

}  // namespace subgrad
