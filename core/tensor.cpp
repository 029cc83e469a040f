#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/kernels/copy.hpp>
#include <subgrad/core/tensor_access.hpp>

namespace subgrad {

using detail::fail;

void detail::TensorBody::destroy(TensorBody* body) noexcept { delete body; }

int64_t Tensor::size(int64_t axis) const { return shape()[detail::checked_axis(axis, shape())]; }

void Tensor::fail_undefined() { fail<ValueError>("the tensor is undefined: it was default-constructed or moved from"); }

void Tensor::read_item(void* destination, DType dtype) const {
  if (numel() != 1) fail<ShapeError>("item: a tensor of shape ", shape(), " has ", numel(), " elements, not one");
  read_all(destination, dtype);
}

void Tensor::read_all(void* destination, DType dtype) const {
  const detail::Layout row_major(shape());
  detail::kernels::copy({static_cast<std::byte*>(destination), dtype, &row_major}, detail::array_of(*this));
}

const void* Tensor::typed_data(DType wanted) const {
  if (wanted != dtype()) fail<DTypeError>("data: the tensor holds ", dtype(), ", not ", wanted, "; cast it first");
  return body().data;
}

}  // namespace subgrad
