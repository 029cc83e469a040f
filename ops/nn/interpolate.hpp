#pragma once

#include <subgrad/core/tensor.hpp>
#include <subgrad/ops/nn/per_axis.hpp>

#include <optional>

namespace subgrad {

enum class Interpolation : uint8_t {
  nearest,        ///< the element in which the new one starts
  nearest_exact,  ///< the element in which its centre lies
  linear,         ///< along each axis, so also bilinear and trilinear
  cubic,          ///< Keys' kernel with a = -0.75, or -0.5 under `antialias`
  area,           ///< the means of `adaptive_avg_pool`
};

constexpr const char* name_of(Interpolation mode) {
  constexpr const char* names[] = {"nearest", "nearest_exact", "linear", "cubic", "area"};
  return names[static_cast<int>(mode)];
}

struct InterpolateOptions {
  /// The new sizes. Give either these or `scale_factor`.
  PerAxis size = Ints();
  /// Multiplies each size, which is then rounded down.
  std::optional<double> scale_factor = std::nullopt;
  Interpolation mode = Interpolation::nearest;
  /// For `linear` and `cubic`: the centres of the outer elements stay in place, and not their outer edges.
  bool align_corners = false;
  /// For `linear` and `cubic`: the kernel is widened by as much as the axis shrinks, as in Pillow.
  bool antialias = false;
  /// The axes to resize. Empty for all after the first two.
  Ints axes = {};
};

/// `x` [batch, channels, ...] at another resolution. Bool and integers give float32, but in the two nearest modes. An
/// element whose weight is 0 is not read, so its infinity or NaN does not spread.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

/// [..., channels * factor * factor, height, width] as [..., channels, height * factor, width * factor].
Tensor pixel_shuffle(const Tensor& x, int64_t factor);
/// The inverse of `pixel_shuffle`.
Tensor pixel_unshuffle(const Tensor& x, int64_t factor);

}  // namespace subgrad
