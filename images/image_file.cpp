#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/images/codecs.hpp>
#include <subgrad/images/image_file.hpp>
#include <subgrad/io/tensor_file.hpp>
#include <subgrad/ops/ops.hpp>

#include <cctype>
#include <filesystem>

namespace subgrad {

using namespace detail;

namespace {

/// What a file is, going by its first bytes; empty if that is not known.
std::string_view format_of(std::string_view start) {
  constexpr std::pair<std::string_view, std::string_view> signatures[] = {
      {"\xff\xd8\xff", "JPEG"}, {"\x89PNG", "PNG"},   {"GIF8", "GIF"},
      {"RIFF", "WebP"},         {"BM", "BMP"},        {"II*", "TIFF"},
      {{"MM\0*", 4}, "TIFF"},   {"<", "HTML or SVG"}, {"version https://git-lfs", "Git LFS pointer"}};
  for (const auto& [signature, name] : signatures) {
    if (start.starts_with(signature)) return name;
  }
  return start.find("ftyp") == 4 ? "HEIC or AVIF" : "";
}

/// From 1 to 8. As in any viewer, a tag that is absent or broken means upright.
uint64_t orientation_in(std::string_view tiff) {
  const auto number = [&](uint64_t offset, uint64_t width) -> uint64_t {
    if (offset + width > tiff.size()) return 0;
    const std::string_view bytes = tiff.substr(offset, width);
    return from_little_endian(tiff[0] == 'I' ? std::string(bytes) : std::string(bytes.rbegin(), bytes.rend()));
  };
  constexpr uint64_t tag = 0x0112;
  constexpr uint64_t long_type = 4;
  const uint64_t directory = number(4, 4);
  for (uint64_t left = number(directory, 2), entry = directory + 2; left > 0 && entry < tiff.size();
       --left, entry += 12) {
    if (number(entry, 2) != tag) continue;
    const uint64_t value = number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
    return value >= 1 && value <= 8 ? value : 1;
  }
  return 1;
}

Tensor upright(Tensor pixels, uint64_t orientation) {
  if (orientation > 4) pixels = transpose(pixels, 0, 1);
  if (orientation % 4 == 2 || orientation % 4 == 3) pixels = flip(pixels, 1);
  if (orientation % 4 == 3 || orientation % 4 == 0) pixels = flip(pixels, 0);
  return pixels;
}

/// Integer pixels whose largest value is `white`.
Tensor in_mode(const Tensor& pixels, ImageMode mode, int white) {
  if (mode == ImageMode::unchanged) return pixels;
  const int64_t channels = pixels.size(2);
  Tensor colours = slice(pixels, 2, 0, channels < 3 ? 1 : 3);
  if (mode == ImageMode::grey) {
    if (channels < 3) return colours;
    // In 65536ths, as Pillow has them.
    const auto part = [&](int64_t i, int64_t weight) {
      return cast(slice(colours, 2, i, i + 1), DType::int64) * weight;
    };
    return cast(bitwise_right_shift(part(0, 19595) + part(1, 38470) + part(2, 7471) + 32768, 16), pixels.dtype());
  }
  Tensor rgb = broadcast_to(colours, {pixels.size(0), pixels.size(1), 3});
  if (mode == ImageMode::rgb) return rgb;
  return concat({rgb, channels % 2 == 0 ? slice(pixels, 2, -1) : full_like(slice(pixels, 2, -1), white)}, 2);
}

Tensor read(const TensorFile& file, const ReadImageOptions& options) {
  if (options.dtype != DType::uint8 && !is_floating(options.dtype))
    fail<DTypeError>("read_image: the dtype must be uint8 or floating, not ", options.dtype);
  if (file.size() == 0) file.refuse("is empty");
  const std::string_view format = format_of(file.bytes(0, 32));
  if (format != "JPEG" && format != "PNG")
    file.refuse("is neither a JPEG nor a PNG", format.empty() ? "" : text(": it starts as a ", format, " file does"));
  if (file.size() > options.max_file_bytes)
    file.refuse("has ", file.size(), " bytes, over ", Limit{options.max_file_bytes, "bytes", "max_file_bytes"});
  const std::string bytes = file.bytes(0, file.size());
  const auto check_size = [&](int64_t height, int64_t width) {
    if (height * width > options.max_pixels)
      fail<IoError>("it states ", width, " x ", height, " pixels, over ",
                    Limit{options.max_pixels, "pixels", "max_pixels"});
  };
  Decoded image;
  try {
    image = (format == "JPEG" ? decode_jpeg : decode_png)(bytes, check_size);
  } catch (const IoError& error) {
    file.refuse("cannot be read as a ", format, ": ", error.what());
  }

  const DefaultDevice host{Device()};
  const bool is_deep = image.pixels.dtype() == DType::int16;
  const int white = is_deep ? 65535 : 255;
  Tensor pixels = in_mode(is_deep ? cast(image.pixels, DType::int32) & white : image.pixels, options.mode, white);
  if (options.orient) pixels = upright(pixels, orientation_in(image.exif));
  if (options.dtype != DType::uint8) {
    pixels = cast(pixels, compute_dtype(options.dtype)) / white;
  } else if (is_deep) {
    pixels = floor_divide(pixels + 128, 257);
  }
  return permute(dense(pixels, options.dtype), {2, 0, 1});
}

Tensor pixels_to_write(const Tensor& image, int64_t most_channels) {
  Tensor x = on_host(detach(image));
  if (x.rank() == 2) x = unsqueeze(x, 0);
  if (x.rank() != 3 || x.numel() == 0 || x.size(0) > most_channels || (x.size(0) == 2 && most_channels == 3)) {
    fail<ShapeError>("the image must be [channels, height, width] with ", most_channels == 3 ? "1 or 3" : "1 to 4",
                     " channels and some pixels, not ", image.shape());
  }
  if (is_floating(x.dtype())) {
    if (any(isnan(x)).item<bool>()) fail<ValueError>("the image holds a NaN");
    x = round(clamp(cast(x, DType::float32), 0, 1) * 255);
  } else if (x.dtype() != DType::uint8) {
    fail<DTypeError>("the image must be uint8 or floating, not ", x.dtype());
  }
  return dense(permute(x, {1, 2, 0}), DType::uint8);
}

}  // namespace

std::string_view detail::format_by_name(const std::string& path) {
  const std::string ending = detail::lower_case(to_path(path).extension().string());
  if (ending == ".png") return "PNG";
  return ending == ".jpg" || ending == ".jpeg" || ending == ".jpe" || ending == ".jfif" ? "JPEG" : "";
}

Tensor read_image(const std::string& path, const ReadImageOptions& options) {
  return read({"read_image", path}, options);
}

Tensor decode_image(std::span<const std::byte> bytes, const ReadImageOptions& options) {
  return read({"decode_image", "the bytes in memory", {reinterpret_cast<const char*>(bytes.data()), bytes.size()}},
              options);
}

void write_image(const std::string& path, const Tensor& image, const WriteImageOptions& options) {
  std::string bytes;
  try {
    const ErrorName name("write_image");
    const std::string_view format = format_by_name(path);
    if (format.empty()) fail<ValueError>("'", path, "' must end in .png, .jpg or .jpeg");
    if (options.quality < 1 || options.quality > 100)
      fail<ValueError>("the quality must be from 1 to 100, not ", options.quality);
    bytes = format == "PNG" ? encode_png(pixels_to_write(image, 4))
                            : encode_jpeg(pixels_to_write(image, 3), options.quality);
  } catch (const IoError& error) {
    throw IoError(text(error.what(), ", so '", path, "' was not written"));
  }
  AtomicFile file("write_image", path);
  file.write(bytes);
  file.commit();
}

}  // namespace subgrad
