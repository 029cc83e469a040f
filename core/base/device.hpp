#pragma once

#include <subgrad/core/base/scoped_value.hpp>

#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace subgrad {

namespace detail::kernels {
class DeviceBackend;
}

/// Where a tensor's elements lie, and its ops run. The default one is the CPU.
class Device {
 public:
  constexpr Device() = default;
  /// "cpu", "cuda", "cuda:1", "opencl" or "opencl:1". One that is unknown or absent is a `DeviceError` that says why.
  Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}
  Device(const std::string& name) : Device(std::string_view(name)) {}

  bool is_cpu() const { return backend_ == nullptr; }
  /// "cpu", or the driver with a number, as in "cuda:0".
  std::string name() const;
  /// The model and the memory, for people to read.
  std::string description() const;

  friend bool operator==(const Device&, const Device&) = default;

 private:
  friend class detail::kernels::DeviceBackend;

  detail::kernels::DeviceBackend* backend_ = nullptr;
};

std::ostream& operator<<(std::ostream& out, Device device);

/// The CPU, then each CUDA device, then each OpenCL device. A driver that is missing adds none.
std::vector<Device> devices();

/// Waits for all the work that is queued on `device`, and throws the first error that its kernels found.
void synchronize(Device device);

namespace detail {

/// Where this thread's new tensors go: the device of the running op or rule, and else the user's default.
inline thread_local constinit Device current_device;

}  // namespace detail

/// Until the end of the scope, `tensor`, `zeros`, `randn` and the like, and so new modules, put their results on
/// `device`. It holds for this thread. An op with inputs runs where those are.
class DefaultDevice {
 public:
  [[nodiscard]] explicit DefaultDevice(Device device) : device_(detail::current_device, device) {}

 private:
  detail::ScopedValue<Device> device_;
};

}  // namespace subgrad
