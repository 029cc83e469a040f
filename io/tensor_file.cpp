#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/io/pieces.hpp>
#include <subgrad/io/tensor_file.hpp>

#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>

namespace subgrad::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are copied between files and memory as they are");

/// What a file is, going by its first bytes, or nothing.
std::string_view kind_of_file(std::string_view start) {
  if (start.empty()) return "empty";
  if (start.starts_with(npy_magic)) return "a .npy file";
  if (start.size() > 8 && start[7] == 0 && start[8] == '{') return "a safetensors file";
  if (start.starts_with("PK\x03\x04")) {
    return "a zip archive, such as an .npz file or the pickle that torch.save writes; pickles are never read, so save "
           "it again as safetensors or .npy";
  }
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    return "a Python pickle; pickles are never read, so save it again as safetensors or .npy";
  }
  if (start.starts_with("\x1f\x8b")) return "gzipped; unpack it first";
  if (start.starts_with("version https://git-lfs")) return "a Git LFS pointer; fetch the file with `git lfs pull`";
  return "";
}

std::string shell_word(const std::string& words) {
  std::string quoted = "'";
  for (const char letter : words) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + '\'';
}

/// The command that writes the tensors of PyTorch's pickle beside it. They are cloned, since tied ones share memory.
std::string conversion_of(const std::filesystem::path& path) {
  return "python -c 'import sys, torch, safetensors.torch as s; d = torch.load(sys.argv[1], \"cpu\", "
         "weights_only=True); "
         "s.save_file({k: v.contiguous().clone() for k, v in d.get(\"state_dict\", d).items()}, sys.argv[2])' " +
         shell_word(path.string()) + ' ' +
         shell_word(std::filesystem::path(path).replace_extension(".safetensors").string());
}

template <class Word>
void swap_bytes(std::byte* bytes, int64_t count) {
  for (int64_t i = 0; i < count; ++i, bytes += sizeof(Word)) {
    Word word = 0;
    std::memcpy(&word, bytes, sizeof(Word));
    word = static_cast<Word>(__builtin_bswap64(word) >> (64 - 8 * sizeof(Word)));
    std::memcpy(bytes, &word, sizeof(Word));
  }
}

void make_native(const Tensor& x, bool big_endian) {
  std::byte* data = host_bytes(x);
  const int64_t count = x.numel();
  if (x.dtype() == DType::boolean) {
    // A C++ bool with any other byte than 0 or 1 is neither true nor false.
    std::transform(data, data + count, data, [](std::byte byte) { return std::byte{byte != std::byte{0}}; });
  }
  if (!big_endian) return;
  if (item_size(x.dtype()) == 2) swap_bytes<uint16_t>(data, count);
  if (item_size(x.dtype()) == 4) swap_bytes<uint32_t>(data, count);
  if (item_size(x.dtype()) == 8) swap_bytes<uint64_t>(data, count);
}

Layout column_major_layout(const Shape& shape) {
  Strides strides = shape;
  int64_t step = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    strides[axis] = step;
    step *= shape[axis];
  }
  return {shape, strides};
}

}  // namespace

TensorFile::TensorFile(const char* reader, std::string path)
    : reader_(reader), path_(std::move(path)), file_(path_, Opening::seekable) {
  if (!file_) refuse("cannot be opened: ", last_system_error());
  const std::optional<int64_t> size = file_.size();
  if (!size) refuse("is not a regular file");
  size_ = *size;
}

std::string TensorFile::bytes(int64_t offset, int64_t count) const {
  std::string result(std::clamp<int64_t>(size_ - offset, 0, count), '\0');
  fill(offset, result.data(), std::ssize(result));
  return result;
}

void TensorFile::fill(int64_t offset, void* bytes, int64_t count) const {
  const int64_t done =
      file_ ? file_.read_at(offset, bytes, count)
            : static_cast<int64_t>(content_.copy(static_cast<char*>(bytes), count, std::min(offset, size_)));
  if (done < 0) refuse("cannot be read: ", last_system_error());
  if (done < count) refuse("was cut off after its header had been read");
}

Tensor TensorFile::read(const StoredTensor& stored) const {
  Tensor x;
  try {
    x = uninitialized(stored.shape, stored.dtype, Device());
  } catch (const Error& error) {
    refuse("holds a tensor that is too large: ", error.what());
  }
  read_into(x, stored, 0);
  return stored.column_major ? dense(view_of(x, column_major_layout(stored.shape)), stored.dtype) : x;
}

void TensorFile::read_into(const Tensor& x, const StoredTensor& stored, int64_t first) const {
  const int64_t item = item_size(stored.dtype);
  fill(stored.offset + first * item, host_bytes(x), x.numel() * item);
  make_native(x, stored.big_endian);
}

void TensorFile::refuse_format(std::string_view format) const {
  const std::string_view kind = kind_of_file(bytes(0, 32));
  const bool converts = file_ && kind.find("pickle") != std::string_view::npos && !path_.ends_with(".npz");
  refuse("is not a ", format, " file", kind.empty() ? "" : ": it is ", kind,
         converts ? ":\n  " + conversion_of(to_path(path_)) : "");
}

void TensorFile::require_within(int64_t bytes, int64_t max_bytes) const {
  if (bytes > max_bytes) refuse("needs ", bytes, " bytes of memory, over ", Limit{max_bytes, "bytes", "max_bytes"});
}

void write_elements(AtomicFile& file, const Tensor& x) {
  constexpr int64_t largest_copy = int64_t{16} << 20;
  for_each_piece(x.shape(), largest_copy / item_size(x.dtype()),
                 [&](const Piece& piece) { file.write(DenseBytes(piece.of(x)).view()); });
}

uint64_t from_little_endian(std::string_view bytes) {
  uint64_t value = 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

std::string to_little_endian(uint64_t value, size_t width) { return {reinterpret_cast<const char*>(&value), width}; }

std::string in_quotes(std::string_view words) {
  constexpr size_t longest = 200;
  std::string shown(words.substr(0, longest));
  std::ranges::replace_if(
      shown, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, '?');
  return text('"', shown, words.size() > longest ? "..." : "", '"');
}

}  // namespace subgrad::detail
