#pragma once

// The library's own ways into a Tensor. Nothing here is recorded.

#include <subgrad/core/base/scalar.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/tensor.hpp>

#include <string_view>

namespace subgrad::detail {

struct TensorAccess {
  static TensorBody& body(const Tensor& x) { return x.body(); }
  static Tensor make(Ref<Storage> storage, std::byte* data, DType dtype, const Layout& layout) {
    return Tensor(Ref<TensorBody>::adopt(new TensorBody(std::move(storage), data, dtype, layout)));
  }
  static Tensor make_row_major(Ref<Storage> storage, DType dtype, const Shape& shape, int64_t count) {
    return Tensor(Ref<TensorBody>::adopt(new TensorBody(std::move(storage), dtype, shape, count)));
  }
};

/// The body's address also serves as the tensor's identity, for as long as a handle keeps it alive.
inline TensorBody& body_of(const Tensor& x) { return TensorAccess::body(x); }
inline const Layout& layout_of(const Tensor& x) { return body_of(x).layout; }
/// `requires_grad`, for a tensor that may be undefined.
inline bool is_tracked(const Tensor& x) { return x.defined() && x.requires_grad(); }

/// The description that kernels take. It is valid while `x` lives.
inline kernels::Array array_of(const Tensor& x) {
  const TensorBody& body = body_of(x);
  return {body.data, body.dtype, &body.layout, body.storage->buffer(), body.storage.get()};
}

/// A contiguous tensor whose elements are not set.
Tensor uninitialized(const Shape& shape, DType dtype, Device device = current_device);
/// The same in the shape of `layout`, which is faster since that needs no check.
Tensor uninitialized_like(const Layout& layout, DType dtype, Device device = current_device);
/// The same with the channels last, if so asked.
Tensor uninitialized_images(const Shape& shape, DType dtype, bool channels_last, Device device = current_device);
/// A contiguous tensor with `value` everywhere, converted as `cast` would.
Tensor filled(const Shape& shape, Scalar value, DType dtype, Device device = current_device);
/// A tensor of rank 0 on the host, which a kernel on any device takes by value.
Tensor host_scalar(Scalar value, DType dtype);
/// A contiguous copy of the elements as `dtype`, on their device; and one on another device.
Tensor copy_of(const Tensor& x, DType dtype);
Tensor copy_on(Device device, const Tensor& x);
/// `x` itself if it is contiguous and of `dtype`, else such a copy.
Tensor dense(const Tensor& x, DType dtype);
/// Likewise in either of the two dense layouts.
Tensor dense_images(const Tensor& x, DType dtype, bool channels_last);
/// An untracked view of the storage of `x` that starts `offset` elements from its first one.
Tensor view_of(const Tensor& x, const Layout& layout, int64_t offset = 0);
/// An untracked handle to the same elements.
inline Tensor alias_of(const Tensor& x) { return view_of(x, layout_of(x)); }

// These write in place, without counting the write.
/// Broadcasts and converts `source`, which may be on any device and does not overlap `target`.
void copy_into(const Tensor& target, const Tensor& source);
void fill(const Tensor& target, Scalar value);

/// Whether `x` has no gaps and nothing else can see its elements, so that they may be overwritten.
bool is_overwritable(const Tensor& x);
/// Whether it is also contiguous.
inline bool is_exclusive(const Tensor& x) { return x.is_contiguous() && is_overwritable(x); }

/// Checks that a kernel may overwrite `x`, as `assign` does, and counts the write. A variable needs `NoGrad`.
void declare_write(const Tensor& x);

/// The element at index zero of a tensor on the host, for code that reads or writes it without a kernel.
std::byte* host_bytes(const Tensor& x);
template <class T>
T* elements_of(const Tensor& x) {
  return reinterpret_cast<T*>(host_bytes(x));
}

/// The elements of a tensor as bytes on the host, in row-major order. They are copied only if they do not lie so.
class DenseBytes {
 public:
  explicit DenseBytes(const Tensor& x);

  /// Valid while this lives.
  std::string_view view() const {
    return {reinterpret_cast<const char*>(body_of(elements_).data),
            static_cast<size_t>(elements_.numel() * item_size(elements_.dtype()))};
  }

 private:
  Tensor elements_;
};

}  // namespace subgrad::detail
