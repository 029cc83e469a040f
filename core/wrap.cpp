#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/core/wrap.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {
namespace {

Layout checked_layout(const Shape& shape, const Strides& strides) {
  if (strides.empty()) return Layout(shape);
  if (strides.size() != shape.size()) fail<ShapeError>("strides ", strides, " must match the axes of shape ", shape);
  Layout layout(shape, strides);
  double reach = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    reach += std::abs(static_cast<double>(strides[axis])) * static_cast<double>(std::max<int64_t>(shape[axis], 1));
  }
  if (reach > 0x1p59) fail<ShapeError>("strides ", strides, " with shape ", shape, " overflow an address");
  return layout;
}

}  // namespace

Tensor wrap_buffer(const void* data, DType dtype, bool writable, const Shape& shape, const WrapOptions& options) {
  const ErrorName name("wrap");
  const Layout layout = checked_layout(shape, options.strides);
  if (layout.numel() == 0) return uninitialized(shape, dtype, Device());
  if (data == nullptr) fail<ValueError>("the buffer is null, but shape ", shape, " has elements");
  if (reinterpret_cast<uintptr_t>(data) % static_cast<uintptr_t>(item_size(dtype)) != 0) {
    fail<ValueError>("the buffer is not aligned to the ", item_size(dtype), " bytes of ", dtype);
  }
  auto* const bytes = static_cast<std::byte*>(const_cast<void*>(data));
  return TensorAccess::make(Storage::borrow(bytes, writable, options.owner), bytes, dtype, layout);
}

}  // namespace subgrad::detail
