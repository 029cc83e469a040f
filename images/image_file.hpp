#pragma once

#include <subgrad/core/tensor.hpp>

#include <span>
#include <string>

namespace subgrad {

enum class ImageMode : uint8_t {
  rgb,        ///< three channels; alpha is dropped
  grey,       ///< one, by the weights of ITU-R 601
  rgba,       ///< four; opaque if the file has no alpha
  unchanged,  ///< grey, grey and alpha, RGB or RGBA, as in the file. A palette and CMYK give colours
};

struct ReadImageOptions {
  ImageMode mode = ImageMode::rgb;
  /// `uint8`, or a floating dtype for values from 0 to 1, which can keep all of 16 bits.
  DType dtype = DType::uint8;
  /// Turns the image as its EXIF orientation says.
  bool orient = true;
  /// An image that states more pixels, and a longer file, are refused before they are decoded.
  int64_t max_pixels = int64_t{1} << 28;
  int64_t max_file_bytes = int64_t{1} << 30;
};

/// A JPEG or a PNG, whatever its name, as [channels, height, width] on the CPU. The channels of a pixel lie side by
/// side, so call `contiguous` before `data`. A damaged file is an `IoError` that names it.
Tensor read_image(const std::string& path, const ReadImageOptions& options = {});
/// The same for a file in memory.
Tensor decode_image(std::span<const std::byte> bytes, const ReadImageOptions& options = {});

struct WriteImageOptions {
  /// Of a JPEG, from 1 to 100.
  int quality = 90;
};

/// Writes `image` [channels, height, width] or [height, width] as a `.png`, `.jpg` or `.jpeg`, by the name. It is
/// `uint8`, or floating from 0 to 1. A JPEG has 1 or 3 channels, and a PNG 1 to 4. An old file stays whole if that
/// fails.
void write_image(const std::string& path, const Tensor& image, const WriteImageOptions& options = {});

}  // namespace subgrad
