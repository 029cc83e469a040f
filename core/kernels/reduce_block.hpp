#pragma once

#include <subgrad/core/kernels/reduce.hpp>
#include <subgrad/core/kernels/tile.hpp>

namespace subgrad::detail::kernels {

enum class Direction : uint8_t { along_rows, down_columns };

/// Folds each row or each column of `x`, on this thread, into the single row `out` of at most `tile_elements`.
/// `x` may have any size and dtype, and any strides that are not negative.
void reduce_block(const Reduce& how, Direction direction, const Tile& out, const Tile& x);

}  // namespace subgrad::detail::kernels
