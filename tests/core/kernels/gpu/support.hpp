#pragma once

// These tests run on the device that SUBGRAD_TEST_DEVICE names, and on "opencl" without it.

#include <subgrad/catch2.hpp>
#include <subgrad/core/kernels/gpu/backend.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <cstdlib>

#include "support/support.hpp"

namespace subgrad::test {

namespace gpu = detail::kernels::gpu;
using detail::kernels::Activity;

inline Device device() {
  const char* const name = std::getenv("SUBGRAD_TEST_DEVICE");
  return name != nullptr ? name : "opencl";
}

inline gpu::GpuBackend& backend_of(Device of) {
  return static_cast<gpu::GpuBackend&>(*detail::kernels::DeviceBackend::of(of));
}

/// Another back end on the same hardware, with no kernel loaded, and with the properties that `change` leaves.
inline Device fresh_device(detail::FunctionRef<void(gpu::Driver::Properties&)> change = [](auto& /*properties*/) {}) {
  gpu::Drivers drivers;
#ifdef SUBGRAD_HAS_CUDA
  if (device().name().starts_with("cuda")) drivers = gpu::cuda_drivers();
#endif
#ifdef SUBGRAD_HAS_OPENCL
  if (drivers.empty()) drivers = gpu::opencl_drivers();
#endif
  change(drivers.at(0)->properties);
  return gpu::new_device("fresh:0", std::move(drivers[0]));
}

/// What the device does during `body`.
inline Activity activity_of(detail::FunctionRef<void()> body, Device on = device()) {
  const Activity before = backend_of(on).activity();
  body();
  Activity during = backend_of(on).activity();
  for (const auto count : {&Activity::launches, &Activity::groups, &Activity::library_products, &Activity::new_kernels,
                           &Activity::compilations, &Activity::uploads, &Activity::uploaded_bytes, &Activity::downloads,
                           &Activity::downloaded_bytes})
    during.*count -= before.*count;
  return during;
}

/// `x` on the device, with the same strides and the same values in the gaps.
inline Tensor on_device(const Tensor& x) {
  if (x.numel() == 0) return to(x, device());
  int64_t low = 0;
  int64_t high = 0;
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    (x.strides()[axis] < 0 ? low : high) += (x.size(axis) - 1) * x.strides()[axis];
  const Tensor span = to(detail::view_of(x, detail::Layout({high - low + 1}), low), device());
  return detail::view_of(span, detail::layout_of(x), -low);
}

/// A result, which must be on the device, on the host.
inline Tensor back(const Tensor& x) {
  CHECK(x.device() == device());
  return to(detach(x), "cpu");
}

/// The gradient of `f` on the device.
inline Tensor device_gradient(detail::FunctionRef<Tensor(const Tensor&)> f, const Tensor& x, const Tensor& upstream) {
  return back(gradient_of(f, on_device(x), on_device(upstream)));
}

}  // namespace subgrad::test
