#pragma once

// Where processors want their memory handled differently. These choices change speed alone.

#include <cstdint>

namespace subgrad::detail::kernels::cpu {

struct CacheTuning {
  /// Whether a min or max reads memory faster as one stream than as eight.
  bool one_stream;
  /// The smallest result that is worth writing past the cache.
  int64_t smallest_streamed_bytes;
};

/// As measured on processors of this one's maker. Only tests change them.
CacheTuning& cache_tuning();

}  // namespace subgrad::detail::kernels::cpu
