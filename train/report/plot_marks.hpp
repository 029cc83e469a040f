#pragma once

// The lines and dots of a plot as SVG paths, thinned to what its pixels can show.

#include <span>
#include <string>
#include <string_view>

namespace subgrad::detail {

/// A place in the picture. An `x` that is NaN marks a point that cannot be shown.
struct Pixel {
  double x;
  double y;
};

/// A point with no neighbour to join becomes a dot. `style` holds the attributes for the stroke.
std::string line_marks(std::span<const Pixel> points, std::string_view style);
std::string dot_marks(std::span<const Pixel> points, std::string_view style);

}  // namespace subgrad::detail
