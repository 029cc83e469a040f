#pragma once

// NumPy's .npy format; see docs/files.md. Every failure is an `IoError` that names the file.

#include <subgrad/core/tensor.hpp>

#include <cstdint>
#include <string>

namespace subgrad {

struct NpyOptions {
  /// A file whose elements would take more memory than this is refused unread.
  int64_t max_bytes = int64_t{64} << 30;
};

/// The array in a file of version 1, 2 or 3, in either byte order and either axis order, as a contiguous tensor.
Tensor read_npy(const std::string& path, const NpyOptions& options = {});

/// Writes as `write_safetensors` does, so a file already at `path` stays whole if it fails. NumPy has no bfloat16.
void write_npy(const std::string& path, const Tensor& x);

}  // namespace subgrad
