#pragma once

#include <subgrad/ops/nn/interpolate.hpp>

#include <vector>

// These take images [..., channels, height, width]. A size is one number for both sides, or {height, width}. The random
// ones draw once for all the images of a call, from the stream of `manual_seed` or of a loader.

namespace subgrad {

/// `linear` and `cubic` antialias. A `uint8` image stays one, and is rounded as in Pillow.
Tensor resize(const Tensor& image, const PerAxis& size, Interpolation mode = Interpolation::linear);
/// Gives the shorter side that length, and keeps the proportions.
Tensor resize_shorter(const Tensor& image, int64_t length, Interpolation mode = Interpolation::linear);

/// A view of the middle. An image that is too small is padded with zeros first.
Tensor center_crop(const Tensor& image, const PerAxis& size);

struct RandomCropOptions {
  /// The zeros that are added on each side first.
  int64_t padding = 0;
};

/// A view of that size at a random place. An image that is too small is a `ShapeError`.
Tensor random_crop(const Tensor& image, const PerAxis& size, const RandomCropOptions& options = {});

struct RandomResizedCropOptions {
  /// The share of the image's area.
  double min_area = 0.08;
  double max_area = 1;
  /// The width over the height is between this and its inverse.
  double max_aspect_ratio = 4.0 / 3;
  Interpolation mode = Interpolation::linear;
};

/// A crop of random area, proportions and place, resized to `size`.
Tensor random_resized_crop(const Tensor& image, const PerAxis& size, const RandomResizedCropOptions& options = {});

struct RandomFlipOptions {
  double p = 0.5;
  /// Swaps the top and the bottom, in place of the left and the right.
  bool vertical = false;
};

Tensor random_flip(const Tensor& image, const RandomFlipOptions& options = {});

/// (image - mean) / stddev, with one number for each channel or one for all. `uint8` is first divided by 255, and
/// gives float32.
Tensor normalize_image(const Tensor& image, const std::vector<double>& mean, const std::vector<double>& stddev);

}  // namespace subgrad
