#pragma once

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/kernels/cpu/map.hpp>

namespace subgrad::detail::kernels {

/// Sums over `axes` what `term` makes of the inputs, broadcast to `shape`, into the contiguous `out`. The terms are
/// made a block at a time and summed while they are in the cache. `shape` is not empty.
void map_sum(const MapKernel& term, const Array& out, std::span<const Array> inputs, const Shape& shape, AxisSet axes);

}  // namespace subgrad::detail::kernels
