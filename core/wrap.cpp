#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/core/trace_watch.hpp>
#include <subgrad/core/wrap.hpp>

#include <algorithm>
#include <bit>
#include <cmath>

namespace subgrad::detail {
namespace {

/// More than the distance between any two elements.
double reach_of(const Layout& layout) {
  double reach = 1;
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    reach += std::abs(static_cast<double>(layout.strides()[axis])) *
             static_cast<double>(std::max<int64_t>(layout.shape()[axis], 1));
  }
  return reach;
}

Layout checked_layout(const Shape& shape, const Strides& strides) {
  if (strides.empty()) return Layout(shape);
  if (strides.size() != shape.size()) fail<ShapeError>("strides ", strides, " must match the axes of shape ", shape);
  Layout layout(shape, strides);
  if (reach_of(layout) > 0x1p59) fail<ShapeError>("strides ", strides, " with shape ", shape, " overflow an address");
  return layout;
}

/// Its owner gets the memory back only when no queued kernel can still use it.
struct BorrowedBuffer {
  BorrowedBuffer(kernels::Buffer buffer, std::shared_ptr<const void> owner) : buffer(buffer), owner(std::move(owner)) {}
  BorrowedBuffer(const BorrowedBuffer&) = delete;
  ~BorrowedBuffer() { buffer.backend->drain(); }

  kernels::Buffer buffer;
  std::shared_ptr<const void> owner;
};

}  // namespace

Tensor wrap_foreign(const ForeignMemory& memory, DType dtype, const Shape& shape, const WrapOptions& options) {
  const Layout layout = checked_layout(shape, options.strides);
  if (layout.numel() == 0) return uninitialized(shape, dtype, memory.device);
  if (memory.handle == nullptr) fail<ValueError>("the buffer is null, but shape ", shape, " has elements");
  const int64_t size = item_size(dtype);
  if ((reinterpret_cast<uintptr_t>(memory.handle) + memory.byte_offset) % size != 0) {
    fail<ValueError>("the buffer is not aligned to the ", size, " bytes of ", dtype);
  }
  if (memory.device.is_cpu()) {
    std::byte* const bytes = static_cast<std::byte*>(memory.handle) + memory.byte_offset;
    return TensorAccess::make(Storage::borrow(bytes, memory.writable, options.owner), bytes, dtype, layout);
  }
  kernels::DeviceBackend* const backend = kernels::DeviceBackend::of(memory.device);
  backend->require(dtype);
  const int64_t bytes = memory.byte_offset + static_cast<int64_t>(reach_of(layout)) * size;
  const auto borrowed = std::make_shared<BorrowedBuffer>(
      kernels::Buffer{backend, std::bit_cast<uint64_t>(memory.handle), bytes}, options.owner);
  std::byte* const origin = kernels::Buffer::origin();
  return TensorAccess::make(Storage::borrow(origin, memory.writable, borrowed, &borrowed->buffer),
                            origin + memory.byte_offset, dtype, layout);
}

Tensor wrap_buffer(const void* data, DType dtype, bool writable, const Shape& shape, const WrapOptions& options) {
  const ErrorName name("wrap");
  return wrap_foreign({Device(), const_cast<void*>(data), 0, writable}, dtype, shape, options);
}

ForeignMemory lend(const Tensor& x) {
  if (TraceWatch* const watch = TraceWatch::active) watch->on_read(x, "another library");
  note_host_access(x, "another library");
  const kernels::Array array = array_of(x);
  const bool writable = body_of(x).storage->is_writable();
  if (array.buffer == nullptr) return {Device(), array.data, 0, writable};
  synchronize(x.device());
  return {x.device(), std::bit_cast<void*>(array.buffer->handle), array.offset(), writable};
}

}  // namespace subgrad::detail
