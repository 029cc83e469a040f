// An IDX file is two zero bytes, a byte for the element type, a byte for the rank, a 32-bit size for each axis, and
// the elements in row-major order. Every number is big-endian.

#include <subgrad/core/tensor_access.hpp>
#include <subgrad/io/idx.hpp>
#include <subgrad/io/input_file.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

namespace subgrad {
namespace {

using detail::InputFile;
using Block = std::vector<std::byte>;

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
int64_t declared_bytes(const InputFile& file, const Header& header, int64_t max_bytes) {
  int64_t count = 0;
  try {
    count = numel(header.shape);
  } catch (const ShapeError& error) {
    file.refuse("declares a shape that cannot exist: ", error.what());
  }
  if (count > max_bytes / item_size(header.dtype)) {
    file.refuse("declares ", header.dtype, " of shape ", header.shape, ", which is over the limit of ", max_bytes,
                " bytes (max_bytes)");
  }
  const int64_t bytes = count * item_size(header.dtype);
  if (bytes > file.most_bytes()) {
    file.refuse("is cut off: it is too small for the ", bytes, " bytes of ", header.dtype, " of shape ", header.shape);
  }
  return bytes;
}

/// Reads in blocks, so that memory follows what the file holds and not what it claims.
std::vector<Block> read_elements(InputFile& file, int64_t bytes) {
  std::vector<Block> blocks;
  for (int64_t done = 0; done < bytes; done += block_bytes) {
    Block& block = blocks.emplace_back(std::min(block_bytes, bytes - done));
    const size_t count = file.read(block);
    if (count != block.size()) file.refuse("is cut off after ", done + count, " of its ", bytes, " bytes of elements");
  }
  // Reading to the end also makes zlib check the gzip checksum.
  std::array<std::byte, 1> extra{};
  if (file.read(extra) != 0) file.refuse("goes on after the ", bytes, " bytes of elements that its header declares");
  return blocks;
}

void to_native_order(Block& block, int64_t width) {
  if (std::endian::native == std::endian::big || width == 1) return;
  for (auto element = block.begin(); element != block.end(); element += width) std::reverse(element, element + width);
}

}  // namespace

Tensor read_idx(const std::string& path, const IdxOptions& options) {
  InputFile file("read_idx", path);
  const Header header = read_header(file);
  std::vector<Block> blocks = read_elements(file, declared_bytes(file, header, options.max_bytes));

  Tensor result = detail::uninitialized(header.shape, header.dtype);
  std::byte* next = detail::body_of(result).data;
  for (Block& block : blocks) {
    to_native_order(block, item_size(header.dtype));
    next = std::copy(block.begin(), block.end(), next);
    block = Block();  // so that the elements are not held twice
  }
  return result;
}

}  // namespace subgrad
