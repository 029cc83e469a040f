#pragma once

#include <subgrad/core/base/scoped_value.hpp>

#include <atomic>
#include <cstdint>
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
  /// A name without a number is the first device, or inside `mpi::run` this rank's own.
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

/// What subgrad holds of a device's memory, in bytes. The driver and its BLAS take some more.
struct MemoryStats {
  /// By tensors, each rounded up by a sixteenth at most, or to 512.
  int64_t in_use = 0;
  /// Freed, and kept for reuse until `release_cached_memory`.
  int64_t cached = 0;
  /// The most that has been in use at once, with the kernels' working memory.
  int64_t peak = 0;
};

/// It does not wait. The CPU's memory is not counted, so there all three are 0.
MemoryStats memory_stats(Device device);
/// Lowers the peak to what is in use now.
void reset_peak_memory(Device device);

namespace detail {

/// The number of this process among the ranks on its machine. It chooses the device for a name without a number.
inline constinit std::atomic<int> local_rank = 0;

/// A stand-in for the device of that name, on which kernels are compiled and nothing runs. CUDA's needs no card.
Device new_compiling_device(std::string_view name);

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
