#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// `resize` of one `uint8` image on the host, of 1 to 4 channels. Unlike `interpolate`, it never holds the image as
/// floats, and it takes a pixel's channels as one vector.
Tensor resize_bytes(const Tensor& image, int64_t height, int64_t width, bool is_cubic);

}  // namespace subgrad::detail
