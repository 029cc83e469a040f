#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/core/trace_watch.hpp>

namespace subgrad {

using detail::fail;

namespace {

void note_read(const Tensor& x, const char* reader) {
  if (detail::TraceWatch* const watch = detail::TraceWatch::active) watch->on_read(x, reader);
  detail::note_host_access(x, reader);
}

}  // namespace

void detail::TensorBody::destroy(TensorBody* body) noexcept { delete body; }

int64_t Tensor::size(int64_t axis) const { return shape()[detail::checked_axis(axis, shape())]; }

void Tensor::fail_undefined() { fail<ValueError>("the tensor is undefined: it was default-constructed or moved from"); }

void Tensor::read_item(void* destination, DType dtype) const {
  if (numel() != 1) fail<ShapeError>("item: a tensor of shape ", shape(), " has ", numel(), " elements, not one");
  note_read(*this, "item");
  const detail::CapturePause at_once;
  read_all(destination, dtype);
}

void Tensor::read_all(void* destination, DType dtype) const {
  note_read(*this, "to_vector");
  const detail::CapturePause at_once;
  const detail::Layout row_major(shape());
  if (!device().is_cpu()) return detail::on_host(*this).read_all(destination, dtype);
  detail::launch(detail::kernels::Copy{}, {{static_cast<std::byte*>(destination), dtype, &row_major}}, {*this});
}

const void* Tensor::typed_data(DType wanted) const {
  if (wanted != dtype()) fail<DTypeError>("data: the tensor holds ", dtype(), ", not ", wanted, "; cast it first");
  if (!device().is_cpu()) {
    fail<DeviceError>("data: the tensor is on ", device(),
                      ", where the host cannot reach it; call to_vector, or move it with sg::to(x, \"cpu\")");
  }
  note_read(*this, "data, iteration or printing");
  return body().data;
}

}  // namespace subgrad
