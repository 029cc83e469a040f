#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/fused_calls.hpp>
#include <subgrad/core/kernels/window.hpp>

namespace subgrad::detail::kernels::cpu {

// These take contiguous or channels-last arrays of one compute dtype, whose last two axes are the planes, or the
// positions of a window without dilation. Only `pool_max` takes integers.

void pool_max(const Window& window, const Array& pooled, const Array& planes);

struct WindowWeights {
  PoolWeights share;
  /// The input and the result of `pool_max`; null for `mean`.
  const void* planes = nullptr;
  const void* maxima = nullptr;
};

/// The weighted sum of each window. An element without weight is not read as a number.
void pool_collect(const Window& window, const WindowWeights& shares, const Array& pooled, const Array& planes);
/// Its adjoint.
void pool_spread(const Window& window, const WindowWeights& shares, const Array& planes, const Array& pooled);

/// The loops work on `tile`, from plane `first` on. `spread` needs zeros to start from.
struct PoolTask {
  Window window;
  WindowWeights shares;
  void* out;
  const void* in;
  int64_t first = 0;
  WindowTile tile = {};
  /// If not 0, the arrays are channels-last with this many. A plane of the tile is then these `own_channels` of an
  /// image.
  int64_t channels = 0;
  Interval own_channels = {};
};
struct PoolLoops {
  void (*max)(const PoolTask& task);
  void (*collect)(const PoolTask& task);
  void (*spread)(const PoolTask& task);
};
template <Isa>
PoolLoops pool_loops(DType compute);

}  // namespace subgrad::detail::kernels::cpu
