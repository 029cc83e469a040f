#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <cstring>

namespace subgrad::detail {

Tensor tensor_from(const void* values, size_t count, DType dtype, const Shape& shape) {
  if (static_cast<int64_t>(count) != numel(shape)) {
    fail<ShapeError>("tensor: shape ", shape, " takes ", numel(shape), " values, but there are ", count);
  }
  Tensor result = uninitialized(shape, dtype);
  note_host_access(result, "tensor");
  const kernels::Array to = array_of(result);
  if (count > 0 && to.buffer != nullptr) {
    to.buffer->backend->upload(to, static_cast<const std::byte*>(values));
  } else if (count > 0) {
    std::memcpy(to.data, values, count * item_size(dtype));
  }
  return result;
}

void note_list_size(Shape& shape, size_t depth, size_t size) {
  if (depth == shape.size()) shape.push_back(static_cast<int64_t>(size));
  if (shape[depth] != static_cast<int64_t>(size)) {
    fail<ShapeError>("tensor: the list is ragged: along axis ", depth, " one list has ", shape[depth],
                     " entries and another has ", size);
  }
}

}  // namespace subgrad::detail
