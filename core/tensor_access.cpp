#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/core/trace_watch.hpp>

namespace subgrad::detail {
namespace {

void admit(const Shape& shape) {
  if (Budget::current != nullptr) Budget::current->admit(shape);
}

[[gnu::always_inline]] inline Tensor allocated(const Shape& shape, int64_t count, DType dtype, Device device) {
  admit(shape);
  const int64_t bytes = count * item_size(dtype);
  return TensorAccess::make_row_major(
      device.is_cpu() ? Storage::allocate(bytes) : Storage::allocate_on(device, bytes, dtype), dtype, shape, count);
}

/// A trace cannot follow a copy that is made outside an op.
void note_copy(const Tensor& x) {
  if (TraceWatch* const watch = TraceWatch::active) watch->on_read(x, "a function that is not an op");
}

/// Between the host and a device. Both are contiguous, with one dtype and one number of elements.
void transfer(const Tensor& target, const Tensor& source) {
  if (is_capturing())
    return run_host_step({"transfer", [](const HostStep::Tensors& x) { transfer(x[0], x[1]); }}, {target}, {source});
  const kernels::Array to = array_of(target);
  const kernels::Array from = array_of(source);
  if (to.numel() == 0) return;
  to.buffer != nullptr ? to.buffer->backend->upload(to, from.data) : from.buffer->backend->download(to.data, from);
}

}  // namespace

Tensor uninitialized(const Shape& shape, DType dtype, Device device) {
  return allocated(shape, numel(shape), dtype, device);
}

Tensor uninitialized_like(const Layout& layout, DType dtype, Device device) {
  return allocated(layout.shape(), layout.numel(), dtype, device);
}

Tensor uninitialized_images(const Shape& shape, DType dtype, bool channels_last, Device device) {
  Tensor x = uninitialized(shape, dtype, device);
  if (channels_last) body_of(x).layout = Layout::channels_last(shape);
  return x;
}

Tensor filled(const Shape& shape, Scalar value, DType dtype, Device device) {
  Tensor result = uninitialized(shape, dtype, device);
  fill(result, value);
  return result;
}

Tensor host_scalar(Scalar value, DType dtype) {
  Tensor result = allocated({}, 1, dtype, Device());
  visit_dtype(dtype, [&]<class T>(T) { *reinterpret_cast<T*>(body_of(result).data) = value.as<T>(); });
  return result;
}

void fill(const Tensor& target, Scalar value) { launch(kernels::Fill{value}, {target}, {}); }

void copy_into(const Tensor& target, const Tensor& source) {
  const Device to = target.device();
  const Device from = source.device();
  if (to == from || (from.is_cpu() && source.rank() == 0)) return launch(kernels::Copy{}, {target}, {source});
  if (!to.is_cpu() && !from.is_cpu()) return copy_into(target, on_host(source));

  // Each stored element crosses once. It is converted on the host, since a device may lack float64.
  const Layout stored = layout_of(source).without_repeats();
  const DType dtype = from.is_cpu() ? target.dtype() : source.dtype();
  const Tensor sent = dense(view_of(source, stored), dtype);
  const bool lands = target.is_contiguous() && target.dtype() == dtype && target.numel() == sent.numel();
  const Tensor received = lands ? target : uninitialized(stored.shape(), dtype, to);
  transfer(received, sent);
  if (!lands) launch(kernels::Copy{}, {target}, {received});
}

Tensor copy_of(const Tensor& x, DType dtype) {
  note_copy(x);
  Tensor result = uninitialized_like(layout_of(x), dtype, x.device());
  launch(kernels::Copy{}, {result}, {x});
  return result;
}

Tensor copy_on(Device device, const Tensor& x) {
  note_copy(x);
  Tensor result = uninitialized(x.shape(), x.dtype(), device);
  copy_into(result, x);
  return result;
}

Tensor on_host(const Tensor& x) {
  if (x.device().is_cpu()) return x;
  const Tensor stored = copy_on(Device(), view_of(x, layout_of(x).without_repeats()));
  return view_of(stored, layout_of(stored).broadcast(x.shape()));
}

Tensor dense(const Tensor& x, DType dtype) { return x.is_contiguous() && x.dtype() == dtype ? x : copy_of(x, dtype); }

Tensor dense_images(const Tensor& x, DType dtype, bool channels_last) {
  if (!channels_last) return dense(x, dtype);
  if (layout_of(x).is_channels_last() && x.dtype() == dtype) return x;
  note_copy(x);
  Tensor result = uninitialized_images(x.shape(), dtype, true, x.device());
  launch(kernels::Copy{}, {result}, {x});
  return result;
}

Tensor view_of(const Tensor& x, const Layout& layout, int64_t offset) {
  admit(layout.shape());
  const TensorBody& body = body_of(x);
  // An empty view's offset may lie outside the storage.
  std::byte* data = layout.numel() == 0 ? body.data : body.data + offset * item_size(body.dtype);
  return TensorAccess::make(body.storage, data, body.dtype, layout);
}

std::byte* host_bytes(const Tensor& x) {
  note_host_access(x, "code on the host");
  return body_of(x).data;
}

DenseBytes::DenseBytes(const Tensor& x) : elements_(dense(on_host(x), x.dtype())) {
  note_host_access(elements_, "code on the host");
}

bool is_overwritable(const Tensor& x) {
  const TensorBody& body = body_of(x);
  return body.unique() && body.storage->owners() == 1 && !body.storage->is_borrowed() && body.layout.is_dense() &&
         !body.history;
}

}  // namespace subgrad::detail
