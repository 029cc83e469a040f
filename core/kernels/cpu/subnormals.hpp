#pragma once

#include <cstdint>

namespace subgrad::detail::kernels::cpu {

/// Until the end of the scope, this thread's arithmetic takes subnormal operands and results as zero. Intel's
/// processors need over a hundred cycles for each. Kernels in which they arise by the million, and carry nothing, run
/// under it.
class FlushSubnormals {
 public:
  FlushSubnormals();
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals();

 private:
  uint64_t callers_mode_;
};

}  // namespace subgrad::detail::kernels::cpu
