#pragma once

#include <subgrad/io/tensor_file.hpp>

namespace subgrad::detail {

/// Reads the header, and checks that the rest of the file is exactly the elements that it declares.
StoredTensor read_npy_header(const TensorFile& file);

/// All that comes before row-major, little-endian elements.
std::string npy_header(DType dtype, const Shape& shape);

}  // namespace subgrad::detail
