#include <subgrad/images/image_file.hpp>

#include <zlib.h>

#include "harness.hpp"

using namespace subgrad;

namespace {

/// Without this, libpng would refuse or skip each chunk that was changed.
void mend_checksums(std::vector<uint8_t>& png) {
  for (size_t chunk = 8, length = 0; chunk + 12 <= png.size(); chunk += 12 + length) {
    length = 0;
    for (size_t i = 0; i < 4; ++i) length = length << 8U | png[chunk + i];
    if (chunk + 12 + length > png.size()) return;
    const uLong checksum = crc32_z(0, &png[chunk + 4], 4 + length);
    for (size_t i = 0; i < 4; ++i) png[chunk + 8 + length + i] = checksum >> (24 - 8 * i);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<uint8_t> bytes(data, data + size);
  if (fuzz::as_text(data, size).starts_with("\x89PNG")) mend_checksums(bytes);
  const ReadImageOptions options{.mode = static_cast<ImageMode>(size % 4),
                                 .dtype = size / 4 % 2 == 0 ? DType::uint8 : DType::float32,
                                 .max_pixels = 1 << 12};
  return fuzz::may_refuse([&] { fuzz::touch(decode_image(std::as_bytes(std::span(bytes)), options)); });
}
