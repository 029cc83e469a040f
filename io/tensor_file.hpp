#pragma once

// What safetensors and .npy files share: a header, and then elements as they lie in memory.

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/core/tensor.hpp>
#include <subgrad/io/atomic_file.hpp>

#include <string>
#include <string_view>

namespace subgrad::detail {

/// Where and how the elements of one tensor lie in a file.
struct StoredTensor {
  DType dtype = DType::float32;
  Shape shape = {};
  int64_t offset = 0;
  bool big_endian = false;
  bool column_major = false;

  int64_t bytes() const { return numel(shape) * item_size(dtype); }
};

/// A regular file that is read at any offset, by any number of threads.
class TensorFile {
 public:
  /// `reader` is what errors are to name.
  TensorFile(const char* reader, std::string path);
  /// Bytes in memory, which must outlive this. `label` stands for the path.
  TensorFile(const char* reader, std::string label, std::string_view content)
      : reader_(reader), path_(std::move(label)), content_(content), size_(std::ssize(content)) {}

  const std::string& path() const { return path_; }
  int64_t size() const { return size_; }
  /// Up to `count` bytes: fewer at the end of the file.
  std::string bytes(int64_t offset, int64_t count) const;
  /// A contiguous tensor. A bool is true for any byte but zero.
  Tensor read(const StoredTensor& stored) const;
  /// Fills `x`, which is contiguous and on the host, with the stored elements from the `first` on.
  void read_into(const Tensor& x, const StoredTensor& stored, int64_t first) const;

  /// Throws an `IoError` that names the file.
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<IoError>(reader_, ": '", path_, "' ", parts...);
  }
  /// Refuses the file as not being in `format`, and says what it is instead if its first bytes tell.
  [[noreturn]] void refuse_format(std::string_view format) const;
  void require_within(int64_t bytes, int64_t max_bytes) const;

 private:
  void fill(int64_t offset, void* bytes, int64_t count) const;

  const char* reader_;
  std::string path_;
  Descriptor file_;
  std::string_view content_;  // in place of a file
  int64_t size_ = 0;
};

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Writes the elements in row-major order, little-endian.
void write_elements(AtomicFile& file, const Tensor& x);

/// An unsigned number of up to eight bytes, and back.
uint64_t from_little_endian(std::string_view bytes);
std::string to_little_endian(uint64_t value, size_t width);

/// Text from a file as a message shows it: in quotes, of bounded length, and without control characters.
std::string in_quotes(std::string_view words);

}  // namespace subgrad::detail
