#pragma once

#include <subgrad/ops/nn/interpolate.hpp>

namespace subgrad {

/// What a point outside the image reads.
enum class GridPadding : uint8_t { zeros, border, reflection };

constexpr const char* name_of(GridPadding padding) {
  constexpr const char* names[] = {"zeros", "border", "reflection"};
  return names[static_cast<int>(padding)];
}

struct GridSampleOptions {
  /// `nearest`, `linear` or `cubic`. Halfway between two elements, `nearest` takes the even one.
  Interpolation mode = Interpolation::linear;
  GridPadding padding_mode = GridPadding::zeros;
  /// Whether -1 and 1 are the centres of the outer elements, and not their outer edges.
  bool align_corners = false;
};

/// The values of `x` [batch, channels, height, width] at the points of `grid` [batch, rows, columns, 2], as [batch,
/// channels, rows, columns]; likewise for one or three axes. A point's first coordinate is that of the last axis, and
/// runs from -1 to 1. A NaN coordinate gives NaN.
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

}  // namespace subgrad
