#pragma once

// What the formats have in common. Pixels are contiguous tensors [height, width, channels] on the host.

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/tensor.hpp>

#include <string>
#include <string_view>

namespace subgrad::detail {

struct Decoded {
  /// Of 1 to 4 channels. They are `uint8`, or `int16` with the bits of unsigned numbers.
  Tensor pixels;
  /// The TIFF structure that holds the orientation; empty if there is none.
  std::string exif;
};

/// A decoder calls it once it knows the size, before it takes memory for that. It refuses by throwing.
using CheckSize = FunctionRef<void(int64_t height, int64_t width)>;

/// "JPEG", "PNG" or nothing, by the ending of the name in any case.
std::string_view format_by_name(const std::string& path);

// These throw an `IoError` that has only the cause.
Decoded decode_jpeg(std::string_view bytes, CheckSize check_size);
Decoded decode_png(std::string_view bytes, CheckSize check_size);
std::string encode_jpeg(const Tensor& pixels, int quality);
std::string encode_png(const Tensor& pixels);

}  // namespace subgrad::detail
