#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/core/trace_watch.hpp>

namespace subgrad::detail {
namespace {

void admit(const Layout& layout) {
  if (Budget::current != nullptr) Budget::current->admit(layout.shape());
}

}  // namespace

Tensor uninitialized(const Shape& shape, DType dtype) {
  const Layout layout(shape);
  admit(layout);
  Ref<Storage> storage = Storage::allocate(layout.numel() * item_size(dtype));
  std::byte* data = storage->data();
  return TensorAccess::make(std::move(storage), data, dtype, layout);
}

Tensor filled(const Shape& shape, Scalar value, DType dtype) {
  Tensor result = uninitialized(shape, dtype);
  kernels::fill(array_of(result), value);
  return result;
}

Tensor copy_of(const Tensor& x, DType dtype) {
  if (TraceWatch* const watch = TraceWatch::active) watch->on_read(x, "a function that is not an op");
  Tensor result = uninitialized(x.shape(), dtype);
  kernels::copy(array_of(result), array_of(x));
  return result;
}

Tensor dense(const Tensor& x, DType dtype) { return x.is_contiguous() && x.dtype() == dtype ? x : copy_of(x, dtype); }

Tensor view_of(const Tensor& x, const Layout& layout, int64_t offset) {
  admit(layout);
  const TensorBody& body = body_of(x);
  // An empty view's offset may lie outside the storage.
  std::byte* data = layout.numel() == 0 ? body.data : body.data + offset * item_size(body.dtype);
  return TensorAccess::make(body.storage, data, body.dtype, layout);
}

bool is_exclusive(const Tensor& x) {
  const TensorBody& body = body_of(x);
  return body.unique() && body.storage->unique() && !body.storage->is_borrowed() && body.layout.is_contiguous() &&
         !body.history;
}

}  // namespace subgrad::detail
