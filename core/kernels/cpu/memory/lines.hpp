#pragma once

// For kernels whose vectors span neighbouring lines of an axis, whatever the layout.

#include <subgrad/core/kernels/cpu/memory/tile_walk.hpp>

namespace subgrad::detail::kernels::cpu {

/// The lines in the widest vector of 64-bit elements, and the most that are taken together.
inline constexpr int64_t vector_lines = 8;
inline constexpr int64_t max_lines = 512;

/// Calls `body` on threads with bundles of neighbouring lines: a [length, lines] tile of each array. Long lines that
/// are contiguous come `long_lines` at a time. The last array gives the length, and is not empty.
void for_each_bundle(std::span<const Array> arrays, size_t axis, bool reverse, int64_t long_lines, TileWalk::Body body);

/// `transfer` from a part of a bundle to a dense tile, and back; faster where each line is contiguous.
void read_lines(const Tile& dense, const Tile& lines);
void write_lines(const Tile& lines, const Tile& dense);

/// Between a dense float64 tile and float32 or float64 lines whose row stride is 1 or -1.
using LineLoop = void (*)(const Tile& dense, const Tile& lines);
template <Isa>
LineLoop line_loop(DType dtype, bool writes);

}  // namespace subgrad::detail::kernels::cpu
