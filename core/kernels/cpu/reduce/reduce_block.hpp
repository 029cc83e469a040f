#pragma once

#include <subgrad/core/kernels/cpu/memory/tile.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>

namespace subgrad::detail::kernels::cpu {

enum class Direction : uint8_t { along_rows, down_columns };

/// Folds each row or each column of `x`, on this thread, into a row of `out`, which holds at most `tile_elements`.
/// `x` may have any size and dtype, and any strides that are not negative. Each further row of `out` is for a like
/// tile, `plane_stride` elements on from the last.
void reduce_block(const Folding& how, Direction direction, const Tile& out, const Tile& x, int64_t plane_stride = 0);

}  // namespace subgrad::detail::kernels::cpu
