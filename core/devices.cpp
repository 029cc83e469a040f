// Finds the devices of each driver when they are first asked for.

#include <subgrad/core/base/device.hpp>
#include <subgrad/core/base/digits.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/core/kernels/gpu/backend.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

/// The devices of one driver, or why there are none.
struct Platform {
  std::vector<Device> devices;
  std::string absence;
  /// They come first.
  size_t gpus = 0;

  /// Ranks take the GPUs in turn, and other devices only if there is none.
  size_t own_number() const { return local_rank % (gpus > 0 ? gpus : devices.size()); }
};

#if defined(SUBGRAD_HAS_CUDA) || defined(SUBGRAD_HAS_OPENCL)
/// The back ends are never destroyed, so that a tensor may outlive `main`.
const Platform* find_devices(const char* kind, kernels::gpu::Drivers (*find)()) {
  auto* const platform = new Platform;
  try {
    for (std::unique_ptr<kernels::gpu::Driver>& driver : find()) {
      platform->gpus += driver->properties.is_gpu ? 1 : 0;
      platform->devices.push_back(
          kernels::gpu::new_device(text(kind, ':', platform->devices.size()), std::move(driver)));
    }
  } catch (const DeviceError& error) {
    platform->absence = error.what();
  }
  return platform;
}
#endif

const Platform& cuda() {
#ifdef SUBGRAD_HAS_CUDA
  static const Platform* const platform = find_devices("cuda", kernels::gpu::cuda_drivers);
#else
  static const Platform* const platform =
      new Platform{{}, "subgrad was built without CUDA; install the CUDA toolkit, 12 or later, and build it again"};
#endif
  return *platform;
}

const Platform& opencl() {
#ifdef SUBGRAD_HAS_OPENCL
  static const Platform* const platform = find_devices("opencl", kernels::gpu::opencl_drivers);
#else
  static const Platform* const platform = new Platform{
      {}, "subgrad was built without OpenCL; install ocl-icd-opencl-dev and libclblast-dev, and build it again"};
#endif
  return *platform;
}

}  // namespace

Device::Device(std::string_view name) {
  const std::string_view kind = name.substr(0, name.find(':'));
  const std::string_view digits = kind == name ? "0" : name.substr(kind.size() + 1);
  const std::optional<size_t> stated = number_in<size_t>(digits);
  if (name == "cpu") return;
  if ((kind != "cuda" && kind != "opencl") || !stated) {
    fail<DeviceError>("there is no device \"", name, "\"; use cpu, cuda or opencl, or one with a number, as in cuda:1");
  }
  const Platform& platform = kind == "cuda" ? cuda() : opencl();
  if (platform.devices.empty()) fail<DeviceError>("the device ", name, " is not available: ", platform.absence);
  const size_t number = kind == name ? platform.own_number() : *stated;
  if (number >= platform.devices.size()) {
    std::string names;
    for (const Device device : platform.devices) append_item(names, device.name());
    fail<DeviceError>("there is no device ", name, " on this machine; use ", names);
  }
  *this = platform.devices[number];
}

Device detail::new_compiling_device(std::string_view name) {
  using namespace kernels::gpu;
#ifdef SUBGRAD_HAS_CUDA
  if (name == "cuda") return new_device("cuda", cuda_compiling_driver());
#endif
  const Device device(name);
#ifdef SUBGRAD_HAS_OPENCL
  if (name.starts_with("opencl")) {
    const size_t number = std::ranges::find(opencl().devices, device) - opencl().devices.begin();
    const std::shared_ptr<Driver> driver = std::move(opencl_drivers().at(number));
    const auto compile = [driver](const std::string& source) { return driver->compile(source); };
    return new_device(device.name(), compiling_driver(driver->properties, driver->prelude(), compile));
  }
#endif
  fail<DeviceError>("kernels cannot be compiled for ", device, " alone; use cuda without a number, or opencl");
}

std::string Device::description() const {
  return is_cpu() ? text(name_of(active_isa()), ", ", num_threads(), num_threads() == 1 ? " thread" : " threads")
                  : backend_->description();
}

std::vector<Device> devices() {
  std::vector<Device> all{Device()};
  for (const Platform* platform : {&cuda(), &opencl()}) {
    all.insert(all.end(), platform->devices.begin(), platform->devices.end());
  }
  return all;
}

}  // namespace subgrad
