// libpng leaves a failed call by `longjmp`, so the calls that `Reader::run` makes hold nothing that has a destructor.

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/images/codecs.hpp>

#include <png.h>

#include <cstdio>
#include <new>

namespace subgrad::detail {
namespace {

class Reader {
 public:
  explicit Reader(std::string_view bytes)
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, leave, [](png_structp, const char*) {})),
        info(png_create_info_struct(png)),
        rest_(bytes) {
    png_set_read_fn(png, this, take);
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }

  template <class F>
  void run(F call) {
    if (info == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png)) != 0) throw IoError(message_);
    call();
  }

  png_structp png;
  png_infop info;

 private:
  static void leave(png_structp png, const char* message) {
    auto& self = *static_cast<Reader*>(png_get_error_ptr(png));
    std::snprintf(self.message_, sizeof(self.message_), "%s", message);
    png_longjmp(png, 1);
  }

  static void take(png_structp png, png_bytep bytes, size_t count) {
    std::string_view& rest = static_cast<Reader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "it is cut off");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(bytes), count));
    // libpng would take the memory for some chunks on the word of their header.
    if ((png_get_io_state(png) & PNG_IO_CHUNK_HDR) != 0 && png_get_uint_32(bytes) > rest.size())
      png_error(png, "it is cut off");
  }

  std::string_view rest_;
  char message_[200] = {};
};

}  // namespace

Decoded decode_png(std::string_view bytes, CheckSize check_size) {
  Reader reader(bytes);
  png_structp png = reader.png;
  png_infop info = reader.info;
  reader.run([&] {
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    // Texts and profiles are of no use here, and may unpack to any size.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER,
                                reinterpret_cast<png_const_bytep>("zTXt\0iTXt\0tEXt\0iCCP"), 4);
    png_read_info(png, info);
  });
  const int64_t height = png_get_image_height(png, info);
  const int64_t width = png_get_image_width(png, info);
  check_size(height, width);
  // Deflate packs at most 1,032 bytes into one, and libpng would take the memory for two whole rows on trust.
  if (height * png_get_rowbytes(png, info) / 1032 > bytes.size())
    fail<IoError>("it is too short for its ", width, " x ", height, " pixels");
  int passes = 0;
  reader.run([&] {
    png_set_expand(png);
    png_set_swap(png);
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });
  const DType dtype = png_get_bit_depth(png, info) == 16 ? DType::int16 : DType::uint8;
  Decoded image{uninitialized({height, width, png_get_channels(png, info)}, dtype, Device()), {}};
  auto* const first = reinterpret_cast<png_bytep>(body_of(image.pixels).data);
  reader.run([&] {
    for (int64_t row = 0; row < passes * height; ++row)
      png_read_row(png, first + row % height * png_get_rowbytes(png, info), nullptr);
    png_read_end(png, info);
  });
  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, info, &size, &exif) != 0) image.exif.assign(reinterpret_cast<const char*>(exif), size);
  return image;
}

std::string encode_png(const Tensor& pixels) {
  if (pixels.numel() > INT32_MAX / 2) fail<IoError>("it would take more than a gigabyte");
  constexpr png_uint_32 formats[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB, PNG_FORMAT_RGBA};
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.height = pixels.size(0);
  image.width = pixels.size(1);
  image.format = formats[pixels.size(2) - 1];
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, host_bytes(pixels), 0, nullptr) == 0)
    throw IoError(image.message);
  bytes.resize(size);
  return bytes;
}

}  // namespace subgrad::detail
