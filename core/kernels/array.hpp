#pragma once

#include <subgrad/core/base/dtype.hpp>
#include <subgrad/core/base/layout.hpp>

#include <cstddef>
#include <cstdint>

namespace subgrad {
class Tensor;
namespace detail {
class Storage;
}
}  // namespace subgrad

namespace subgrad::detail::kernels {

class DeviceBackend;

/// One allocation on a device.
struct Buffer {
  DeviceBackend* backend;
  /// What the driver knows it by.
  uint64_t handle;
  int64_t bytes;

  /// The address that stands for the start of every buffer, so that views move by the same arithmetic on the host and
  /// on a device. No process can map it, so a stray read on the host faults at once.
  static std::byte* origin() {
    return reinterpret_cast<std::byte*>(uintptr_t{1} << 62);  // NOLINT(performance-no-int-to-ptr)
  }
};

/// All that a kernel knows of a tensor. It owns nothing.
struct Array {
  Array() = default;
  [[gnu::always_inline]] Array(std::byte* data, DType dtype, const Layout* layout, const Buffer* buffer = nullptr,
                               Storage* storage = nullptr)
      : data(data), dtype(dtype), layout(layout), buffer(buffer), storage(storage) {}
  /// For the lists of `detail::launch`, beside which it is defined. An undefined tensor is an array that is left out.
  inline Array(const Tensor& x);

  std::byte* data;  // the element at index zero
  DType dtype;
  const Layout* layout;
  /// Null on the host.
  const Buffer* buffer;
  /// That of its tensor, if it has one. Only a capture looks at it.
  Storage* storage;

  /// False for an optional array that was left out.
  bool present() const { return layout != nullptr; }
  const Shape& shape() const { return layout->shape(); }
  int64_t numel() const { return layout->numel(); }
  /// On a device: how many bytes into its buffer the element at index zero is.
  int64_t offset() const { return data - Buffer::origin(); }
  /// The same memory under another layout, which starts `first` elements on.
  Array viewed(const Layout& other, int64_t first = 0) const {
    return {data + first * item_size(dtype), dtype, &other, buffer, storage};
  }
};

}  // namespace subgrad::detail::kernels
