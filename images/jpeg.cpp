// libjpeg leaves a failed call by `longjmp`, so the calls that `Guard::run` makes hold nothing that has a destructor.

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/images/codecs.hpp>

#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <memory>

// clang-format off: they need <cstdio>, and this order
#include <jerror.h>
#include <jpeglib.h>
// clang-format on

namespace subgrad::detail {
namespace {

/// Real files have a dozen. Each costs a pass over the image, however few bytes it has.
constexpr int most_scans = 500;

class Guard : public jpeg_error_mgr {
 public:
  Guard() {
    jpeg_std_error(this);
    error_exit = leave;
    emit_message = judge_warning;
  }

  template <class F>
  void run(F call) {
    if (setjmp(jump_) != 0) throw IoError(message_);
    call();
  }

  static void limit_scans(j_common_ptr codec) {
    if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number <= most_scans) return;
    auto& self = *static_cast<Guard*>(codec->err);
    std::snprintf(self.message_, sizeof(self.message_), "it has more than %d scans", most_scans);
    std::longjmp(self.jump_, 1);
  }

 private:
  static void leave(j_common_ptr codec) {
    auto& self = *static_cast<Guard*>(codec->err);
    self.format_message(codec, self.message_);
    std::longjmp(self.jump_, 1);
  }

  /// After most warnings libjpeg makes pixels up. These few are habits of real cameras and editors, and lose nothing.
  static void judge_warning(j_common_ptr codec, int level) {
    const int code = codec->err->msg_code;
    const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                             code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !is_harmless) leave(codec);
  }

  std::jmp_buf jump_{};
  char message_[JMSG_LENGTH_MAX] = {};
};

JSAMPROW scanline(const Tensor& pixels, int64_t row) {
  return elements_of<JSAMPLE>(pixels) + row * pixels.strides()[0];
}

/// The inks are stored inverted, as Photoshop writes them and Pillow reads them.
Tensor from_cmyk(const Tensor& inks) {
  Tensor colours = uninitialized({inks.size(0), inks.size(1), 3}, DType::uint8, Device());
  const JSAMPLE* ink = scanline(inks, 0);
  JSAMPLE* colour = scanline(colours, 0);
  for (int64_t left = inks.numel() / 4; left > 0; --left, ink += 4) {
    for (int channel = 0; channel < 3; ++channel) *colour++ = (ink[channel] * ink[3] + 127) / 255;
  }
  return colours;
}

std::string exif_in(const jpeg_decompress_struct& codec) {
  constexpr std::string_view start("Exif\0\0", 6);
  for (const jpeg_marker_struct* marker = codec.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view content(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (content.starts_with(start)) return std::string(content.substr(start.size()));
  }
  return {};
}

}  // namespace

Decoded decode_jpeg(std::string_view bytes, CheckSize check_size) {
  Guard guard;
  jpeg_progress_mgr progress{};
  progress.progress_monitor = Guard::limit_scans;
  jpeg_decompress_struct codec{};
  codec.err = &guard;
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(&codec, jpeg_destroy_decompress);
  guard.run([&] {
    jpeg_create_decompress(&codec);
    codec.progress = &progress;
    jpeg_mem_src(&codec, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&codec, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&codec, TRUE);
  });
  check_size(codec.image_height, codec.image_width);
  if (codec.out_color_space == JCS_UNKNOWN)
    fail<IoError>("it has ", codec.num_components, " channels of no known colours");
  Decoded image{uninitialized({codec.image_height, codec.image_width, codec.num_components}, DType::uint8, Device()),
                exif_in(codec)};
  guard.run([&] {
    jpeg_start_decompress(&codec);
    while (codec.output_scanline < codec.output_height) {
      JSAMPROW row = scanline(image.pixels, codec.output_scanline);
      jpeg_read_scanlines(&codec, &row, 1);
    }
  });
  if (codec.out_color_space == JCS_CMYK) image.pixels = from_cmyk(image.pixels);
  return image;
}

std::string encode_jpeg(const Tensor& pixels, int quality) {
  Guard guard;
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_compress_struct codec{};
  codec.err = &guard;
  const std::unique_ptr<jpeg_compress_struct, void (*)(j_compress_ptr)> owner(&codec, jpeg_destroy_compress);
  const std::unique_ptr<unsigned char*, void (*)(unsigned char**)> buffer(&bytes,
                                                                          [](unsigned char** own) { std::free(*own); });
  if (std::max(pixels.size(0), pixels.size(1)) > JPEG_MAX_DIMENSION)
    fail<IoError>("a side of a JPEG has at most ", JPEG_MAX_DIMENSION, " pixels");
  guard.run([&] {
    jpeg_create_compress(&codec);
    jpeg_mem_dest(&codec, &bytes, &size);
    codec.image_height = pixels.size(0);
    codec.image_width = pixels.size(1);
    codec.input_components = static_cast<int>(pixels.size(2));
    codec.in_color_space = codec.input_components == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&codec);
    jpeg_set_quality(&codec, quality, TRUE);
    jpeg_start_compress(&codec, TRUE);
    while (codec.next_scanline < codec.image_height) {
      JSAMPROW row = scanline(pixels, codec.next_scanline);
      jpeg_write_scanlines(&codec, &row, 1);
    }
    jpeg_finish_compress(&codec);
  });
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace subgrad::detail
