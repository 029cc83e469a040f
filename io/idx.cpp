// An IDX file is two zero bytes, a byte for the element type, a byte for the rank, a 32-bit size for each axis, and
// the elements in row-major order. Every number is big-endian.

#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/io/idx.hpp>
#include <subgrad/io/input_file.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <span>

namespace subgrad {
namespace {

using detail::InputFile;
using Block = std::span<std::byte>;

constexpr int64_t block_bytes = int64_t{1} << 20;  // a whole number of elements of every type

struct Header {
  DType dtype;
  Shape shape;
};

uint32_t read_word(InputFile& file) {
  std::array<std::byte, 4> bytes{};
  if (file.read(bytes) != bytes.size()) file.refuse("is cut off inside its header");
  uint32_t word = 0;
  for (const std::byte byte : bytes) word = word << 8U | std::to_integer<uint32_t>(byte);
  return word;
}

DType dtype_for(const InputFile& file, uint32_t code) {
  // clang-format off
  switch (code) {
    case 0x08: return DType::uint8;
    case 0x09: return DType::int8;
    case 0x0B: return DType::int16;
    case 0x0C: return DType::int32;
    case 0x0D: return DType::float32;
    case 0x0E: return DType::float64;
    default: file.refuse("has the element type ", code, ", but those of IDX are 8, 9 and 11 to 14");
  }
  // clang-format on
}

Header read_header(InputFile& file) {
  const uint32_t magic = read_word(file);
  if (magic >> 16U != 0) file.refuse("is not an IDX file, which starts with two zero bytes");
  Header header{dtype_for(file, magic >> 8U), {}};
  for (uint32_t axis = 0; axis < (magic & 0xFFU); ++axis) header.shape.push_back(read_word(file));
  return header;
}

/// The bytes of elements that the header declares, if they are within the limit and the file could hold them.
int64_t declared_bytes(const InputFile& file, const Header& header, const IdxOptions& options) {
  int64_t count = 0;
  try {
    count = numel(header.shape);
  } catch (const ShapeError& error) {
    file.refuse("declares a shape that cannot exist: ", error.what());
  }
  const int64_t bytes = count * item_size(header.dtype);
  const detail::Limit limit = file.is_gzipped() && options.max_unpacked_bytes < options.max_bytes
                                  ? detail::Limit{options.max_unpacked_bytes, "bytes", "max_unpacked_bytes"}
                                  : detail::Limit{options.max_bytes, "bytes", "max_bytes"};
  if (bytes > limit.most) file.refuse("declares ", header.dtype, " of shape ", header.shape, ", which is over ", limit);
  if (bytes > file.most_bytes()) {
    file.refuse("is cut off: it is too small for the ", bytes, " bytes of ", header.dtype, " of shape ", header.shape);
  }
  return bytes;
}

void to_native_order(Block block, int64_t width) {
  if (std::endian::native == std::endian::big || width == 1) return;
  for (auto element = block.begin(); element != block.end(); element += width) std::reverse(element, element + width);
}

/// Pages that are never written take no memory, so that follows what the file holds and not what it claims.
void read_elements(InputFile& file, int64_t bytes, const Tensor& result) {
  for (int64_t done = 0; done < bytes; done += block_bytes) {
    const Block block(detail::body_of(result).data + done, std::min(block_bytes, bytes - done));
    const size_t count = file.read(block);
    if (count != block.size()) file.refuse("is cut off after ", done + count, " of its ", bytes, " bytes of elements");
    to_native_order(block, item_size(result.dtype()));
  }
  // Reading to the end also makes zlib check the gzip checksum.
  std::array<std::byte, 1> extra{};
  if (file.read(extra) != 0) file.refuse("goes on after the ", bytes, " bytes of elements that its header declares");
}

}  // namespace

Tensor read_idx(const std::string& path, const IdxOptions& options) {
  InputFile file("read_idx", path);
  const Header header = read_header(file);
  const int64_t bytes = declared_bytes(file, header, options);
  Tensor result;
  try {
    result = detail::uninitialized(header.shape, header.dtype, Device());
  } catch (const Error& error) {
    file.refuse("holds a tensor that is too large: ", error.what());
  }
  read_elements(file, bytes, result);
  return result;
}

}  // namespace subgrad
