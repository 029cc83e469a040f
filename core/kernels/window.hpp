#pragma once

// The geometry of a window that slides over planes, which convolutions and pools share.

#include <cstdint>

namespace subgrad::detail::kernels {

/// From `begin` to short of `end`.
struct Interval {
  int64_t begin;
  int64_t end;

  [[gnu::always_inline]] int64_t size() const { return end - begin; }
};

/// At position p of `positions`, tap t of `taps` reads element p * stride + t * dilation - padding of `size`.
struct WindowAxis {
  int64_t size = 1;
  int64_t positions = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  [[gnu::always_inline]] int64_t element(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - padding;
  }
  bool is_identity() const { return taps == 1 && stride == 1 && padding == 0 && positions == size; }
  /// Those of the positions `among` at which `tap` reads an element, not the padding.
  Interval inside(int64_t tap, Interval among) const;
};

struct Window {
  WindowAxis rows;
  WindowAxis cols;

  // Counts for one plane.
  [[gnu::always_inline]] int64_t size() const { return rows.size * cols.size; }
  [[gnu::always_inline]] int64_t positions() const { return rows.positions * cols.positions; }
  [[gnu::always_inline]] int64_t taps() const { return rows.taps * cols.taps; }
  /// Whether each position sees its own element and no other.
  bool is_identity() const { return rows.is_identity() && cols.is_identity(); }
};

/// A rectangle of the window's positions, on each of several planes that follow one another.
struct WindowTile {
  int64_t planes;
  Interval rows;
  Interval cols;
};

/// Piece `index` of `total` items that are cut into pieces of `size`.
Interval piece(int64_t index, int64_t size, int64_t total);

}  // namespace subgrad::detail::kernels
