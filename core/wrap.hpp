#pragma once

#include <subgrad/core/tensor.hpp>

#include <memory>
#include <type_traits>

namespace subgrad {

struct WrapOptions {
  /// In elements; they may be zero or negative. Row-major if left out.
  Strides strides = {};
  /// Held until no tensor, view or tape needs the buffer. For a deleter: `std::shared_ptr<void>(data, deleter)`.
  std::shared_ptr<const void> owner = {};
};

namespace detail {

Tensor wrap_buffer(const void* data, DType dtype, bool writable, const Shape& shape, const WrapOptions& options);

/// Memory as other libraries name it: an address or a handle on a device, and the place of the element at index zero.
struct ForeignMemory {
  Device device;
  void* handle;
  int64_t byte_offset;
  bool writable;
};

Tensor wrap_foreign(const ForeignMemory& memory, DType dtype, const Shape& shape, const WrapOptions& options);
/// It waits until the elements are there.
ForeignMemory lend(const Tensor& x);

}  // namespace detail

/// A tensor over the caller's memory, whose element at index zero is `*data`. Nothing is copied, so without an owner
/// the buffer must outlive the tensor, its views and the tapes that saved it. A const buffer refuses writes.
template <class T>
requires Element<std::remove_const_t<T>> Tensor wrap(T* data, const Shape& shape, const WrapOptions& options = {}) {
  return detail::wrap_buffer(data, dtype_of<std::remove_const_t<T>>, !std::is_const_v<T>, shape, options);
}

}  // namespace subgrad
