#pragma once

#include <subgrad/core/base/dtype.hpp>
#include <subgrad/core/base/error.hpp>
#include <subgrad/core/base/layout.hpp>
#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/ref.hpp>
#include <subgrad/core/base/shape.hpp>
#include <subgrad/core/history.hpp>
#include <subgrad/core/storage.hpp>
#include <subgrad/core/subscript.hpp>

#include <cstdint>
#include <new>
#include <type_traits>
#include <vector>

namespace subgrad {

struct BackwardOptions;

namespace detail {

/// What a `Tensor` points at. Once a second handle exists, only `freeze` and `unfreeze` change it.
struct TensorBody final : Counted {
  TensorBody(Ref<Storage> storage, std::byte* data, DType dtype, const Layout& layout)
      : dtype(dtype), data(data), storage(std::move(storage)), layout(layout) {}
  /// Row-major from the start of the storage; `count` is the number of elements in `shape`.
  TensorBody(Ref<Storage> storage, DType dtype, const Shape& shape, int64_t count)
      : dtype(dtype), data(storage->data()), storage(std::move(storage)), layout(Layout::row_major(shape, count)) {}
  static void destroy(TensorBody* body) noexcept;

  DType dtype;
  std::byte* data;  // the element at index zero
  Ref<Storage> storage;
  Layout layout;
  Ref<History> history;
  Ref<History> frozen;  // the history of a variable, while it is frozen
  uint32_t output = 0;  // which result of `history` this is
};

struct TensorAccess;

}  // namespace detail

/// An array with a dynamic dtype and shape. A `Tensor` is a cheap handle: its copies and views share their elements.
class Tensor {
 public:
  /// An undefined tensor, which stands for "none". Any use but `defined()` is a `ValueError`.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  /// Rebinds the handle. `x[0] = y` would rebind a temporary, so it does not compile: use `assign(x[0], y)`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;
  ~Tensor() = default;

  bool defined() const { return static_cast<bool>(body_); }
  DType dtype() const { return body().dtype; }
  Device device() const { return body().storage->device(); }
  const Shape& shape() const { return body().layout.shape(); }
  const Strides& strides() const { return body().layout.strides(); }
  int64_t rank() const { return static_cast<int64_t>(shape().size()); }
  int64_t numel() const { return body().layout.numel(); }
  /// The size of one axis; a negative axis counts from the end.
  int64_t size(int64_t axis) const;
  /// Whether the elements lie in row-major order without gaps.
  bool is_contiguous() const { return body().layout.is_contiguous(); }

  /// A differentiable view, as in NumPy. Each entry is an index, a `Slice`, `new_axis` or `ellipsis`.
  /// With a tensor of indices or a mask among them, the result is a copy; `index_put` writes to such places.
  template <class... Entries, class = std::enable_if_t<(std::is_convertible_v<Entries, detail::Subscript> && ...)>>
  Tensor operator()(const Entries&... entries) const {
    return select({detail::Subscript(entries)...});
  }
  Tensor operator[](const detail::Subscript& entry) const { return select({entry}); }

  /// The only element, converted to `T` as `cast` would. Any other size is a `ShapeError`. This and `to_vector` wait
  /// for a device, and copy from it.
  template <Element T>
  T item() const {
    T value{};
    read_item(&value, dtype_of<T>);
    return value;
  }

  /// All elements in row-major order, converted to `T` as `cast` would.
  template <Element T>
  std::vector<T> to_vector() const {
    std::vector<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>> values;
    try {
      values.resize(static_cast<size_t>(numel()));
    } catch (const std::bad_alloc&) {
      detail::fail_out_of_memory(static_cast<size_t>(numel()) * sizeof(T));
    }
    read_all(values.data(), dtype_of<T>);
    if constexpr (std::is_same_v<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// The element at index zero; `strides()` lead to the rest. A `T` other than the dtype is a `DTypeError`, and
  /// a tensor that is not on the CPU a `DeviceError`.
  template <Element T>
  const T* data() const {
    return static_cast<const T*>(typed_data(dtype_of<T>));
  }

  /// The same, to write through. The call counts as a write in place and is checked as `assign` is, so call it anew
  /// for each round of writes.
  template <Element T>
  T* mutable_data() const {
    return static_cast<T*>(writable_data(dtype_of<T>));
  }

  /// Whether gradients can flow to it: it is a `variable`, or was computed from one while ops were recorded.
  bool requires_grad() const { return static_cast<bool>(body().history); }
  /// Adds the gradient of this tensor, which has one element, to every variable that it was computed from.
  void backward() const;
  void backward(const BackwardOptions& options) const;
  /// The gradient that a variable, or a result given to `keep_grad`, has collected: zeros if none arrived. Later
  /// sweeps leave the result as it is.
  Tensor grad() const;
  /// Whether a gradient has arrived since the variable was made or cleared.
  bool has_grad() const;
  void clear_grad() const;

 private:
  friend struct detail::TensorAccess;

  explicit Tensor(detail::Ref<detail::TensorBody> body) : body_(std::move(body)) {}
  detail::TensorBody& body() const {
    if (!body_) fail_undefined();
    return *body_;
  }
  [[noreturn]] static void fail_undefined();
  void read_item(void* destination, DType dtype) const;
  void read_all(void* destination, DType dtype) const;
  const void* typed_data(DType dtype) const;
  void* writable_data(DType dtype) const;
  Tensor select(std::initializer_list<detail::Subscript> entries) const;

  detail::Ref<detail::TensorBody> body_;
};

namespace detail {

/// `x` if it is on the CPU, and else an untracked copy there, with any strides.
Tensor on_host(const Tensor& x);

}  // namespace detail
}  // namespace subgrad
