#pragma once

// Tensors to and from other libraries, without a copy; see docs/device-kernels.md. It needs DLPack's header, 0.6 or
// later. With 1.0 or later, `DLManagedTensorVersioned` works wherever `DLManagedTensor` does.

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/wrap.hpp>

#include <dlpack/dlpack.h>

#include <algorithm>
#include <memory>
#include <string>

namespace subgrad {
namespace detail::dlpack {

template <class Managed>
concept Versioned = requires(Managed managed) {
  managed.version;
};

inline constexpr uint8_t bool_code = 6;  // kDLBool, which 0.6 lacks
inline constexpr uint64_t read_only_flag = 1;

inline DLDataType type_of(DType dtype) {
  const int code = dtype == DType::boolean    ? bool_code
                   : dtype == DType::bfloat16 ? int{kDLBfloat}
                   : is_floating(dtype)       ? kDLFloat
                   : dtype == DType::uint8    ? kDLUInt
                                              : kDLInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * item_size(dtype)), 1};
}

inline DType dtype_from(DLDataType type) {
  for (const DType dtype : all_dtypes) {
    if (type.code == type_of(dtype).code && type.bits == type_of(dtype).bits && type.lanes == 1) return dtype;
  }
  fail<DTypeError>("subgrad has no dtype for DLPack's code ", int{type.code}, " with ", int{type.bits}, " bits and ",
                   type.lanes, " lanes; convert the tensor first");
}

inline DLDevice place_of(Device device) {
  if (device.is_cpu()) return {kDLCPU, 0};
  const std::string name = device.name();
  return {name.starts_with("cuda") ? kDLCUDA : kDLOpenCL, std::stoi(name.substr(name.find(':') + 1))};
}

inline Device device_from(DLDevice place) {
  if (place.device_type == kDLCPU || place.device_type == kDLCUDAHost) return {};
  if (place.device_type == kDLCUDA) return text("cuda:", place.device_id);
  if (place.device_type == kDLOpenCL) return text("opencl:", place.device_id);
  fail<DeviceError>("subgrad has no device of DLPack's type ", static_cast<int>(place.device_type),
                    "; move the tensor to the CPU or to CUDA first");
}

/// What an exported tensor points to.
template <class Managed>
struct Loan {
  Tensor tensor;
  Shape shape = tensor.shape();
  Strides strides = tensor.strides();
  Managed managed = {};
};

}  // namespace detail::dlpack

/// Shares the elements of `x`, which stay alive until the receiver calls the result's deleter. It waits for the device
/// of `x`. A tracked tensor is an `AutogradError`, since the tape would not see the receiver's writes.
template <class Managed = DLManagedTensor>
[[nodiscard]] Managed* to_dlpack(const Tensor& x) {
  namespace dl = detail::dlpack;
  const detail::ErrorName name("to_dlpack");
  if (x.requires_grad()) detail::fail<AutogradError>("the tensor is tracked; export detach(x)");
  const detail::ForeignMemory memory = detail::lend(x);
  auto loan = std::make_unique<dl::Loan<Managed>>(dl::Loan<Managed>{x});
  Managed& managed = loan->managed;
  if constexpr (dl::Versioned<Managed>) {
    managed.version = {1, 0};
    managed.flags = memory.writable ? 0 : dl::read_only_flag;
  } else if (!memory.writable) {
    detail::fail<ValueError>("the tensor is read-only, which only DLManagedTensorVersioned can say; or clone it");
  }
  // Many receivers ignore the offset, so an address includes it.
  const DLDevice place = dl::place_of(memory.device);
  const int64_t added = place.device_type == kDLOpenCL ? 0 : memory.byte_offset;
  managed.dl_tensor = {static_cast<char*>(memory.handle) + added,
                       place,
                       static_cast<int32_t>(x.rank()),
                       dl::type_of(x.dtype()),
                       loan->shape.data(),
                       loan->strides.data(),
                       static_cast<uint64_t>(memory.byte_offset - added)};
  managed.deleter = [](Managed* self) { delete static_cast<dl::Loan<Managed>*>(self->manager_ctx); };
  managed.manager_ctx = loan.release();
  return &managed;
}

/// A tensor over the elements of `managed`, which it takes over even if it throws. The deleter is called once no
/// tensor, view or tape needs them. Work on them that is still queued must be on CUDA's default stream.
template <class Managed>
Tensor from_dlpack(Managed* managed) {
  namespace dl = detail::dlpack;
  const detail::ErrorName name("from_dlpack");
  if (managed == nullptr) detail::fail<ValueError>("the tensor is null");
  WrapOptions options{.owner = std::shared_ptr<Managed>(managed, [](Managed* self) {
                        if (self->deleter != nullptr) self->deleter(self);
                      })};
  bool writable = true;
  if constexpr (dl::Versioned<Managed>) {
    if (managed->version.major != 1) detail::fail<ValueError>("it is of DLPack ", managed->version.major, ", not 1");
    writable = (managed->flags & dl::read_only_flag) == 0;
  }
  const DLTensor& from = managed->dl_tensor;
  if (from.ndim < 0 || from.ndim > max_rank) {
    detail::fail<ShapeError>("its rank is ", from.ndim, ", and must be from 0 to ", max_rank);
  }
  const auto listed = [&](const int64_t* first) { return Shape(std::span(first, static_cast<size_t>(from.ndim))); };
  if (from.strides != nullptr) options.strides = listed(from.strides);
  const auto offset = static_cast<int64_t>(from.byte_offset);
  const int64_t added = from.device.device_type == kDLCUDA ? offset : 0;
  return detail::wrap_foreign(
      {dl::device_from(from.device), static_cast<char*>(from.data) + added, offset - added, writable},
      dl::dtype_from(from.dtype), listed(from.shape), options);
}

}  // namespace subgrad
