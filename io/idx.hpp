#pragma once

#include <subgrad/core/tensor.hpp>

#include <cstdint>
#include <string>

namespace subgrad {

struct IdxOptions {
  /// A file whose elements would take more memory than this is refused unread.
  int64_t max_bytes = int64_t{16} << 30;
  /// The same for a gzipped file, which may be a thousand times smaller than its elements.
  int64_t max_unpacked_bytes = int64_t{2} << 30;
};

/// The array in an IDX file (MNIST's format), gzipped or not, as uint8, int8, int16, int32, float32 or float64.
/// A file that is unreadable, cut off, too long or of another format is an `IoError`.
Tensor read_idx(const std::string& path, const IdxOptions& options = {});

}  // namespace subgrad
