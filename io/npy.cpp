#include <subgrad/io/npy.hpp>
#include <subgrad/io/npy_header.hpp>

namespace subgrad {

using namespace detail;

Tensor read_npy(const std::string& path, const NpyOptions& options) {
  const TensorFile file("read_npy", path);
  const StoredTensor stored = read_npy_header(file);
  file.require_within(stored.bytes(), options.max_bytes);
  return file.read(stored);
}

void write_npy(const std::string& path, const Tensor& x) {
  if (x.dtype() == DType::bfloat16) {
    fail<IoError>("write_npy: '", path,
                  "' cannot hold bfloat16, which NumPy lacks; cast it to float32, or write safetensors");
  }
  AtomicFile file("write_npy", path);
  file.write(npy_header(x.dtype(), x.shape()));
  write_elements(file, x);
  file.commit();
}

}  // namespace subgrad
