#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/kernels/launch.hpp>
#include <subgrad/core/kernels/launch_watch.hpp>

#include <atomic>

namespace subgrad {
namespace detail::kernels {
namespace {

/// Counts the devices and the `Detour`s. While it is 0 every call goes straight to the CPU, and a tiny op need not
/// look.
constinit std::atomic<int> detours = 0;
thread_local constinit const LaunchWatch* innermost_watch = nullptr;

Backend& backend_of(Device device) { return device.is_cpu() ? cpu_backend : *DeviceBackend::of(device); }

[[gnu::noinline]] void launch_on_device(const Call& call, const Buffer* buffer) {
  const Device device = device_of(buffer);
  const auto check = [&](const Array& array, bool by_value) {
    if (!array.present() || by_value) return;
    if (device_of(array.buffer) != device) fail_two_devices(device, device_of(array.buffer));
    if (array.buffer->handle == 0 && array.numel() > 0)
      fail<DeviceError>("the tensor has no values yet, since another thread is capturing it for compile");
  };
  for (const Array& output : call.outputs) check(output, false);
  for (const Array& input : call.inputs)
    check(input, input.present() && input.buffer == nullptr && input.shape().empty());
  buffer->backend->run(call);
}

}  // namespace

DeviceBackend::DeviceBackend() { detours.fetch_add(1, std::memory_order_relaxed); }

Detour::Detour() { detours.fetch_add(1, std::memory_order_relaxed); }
Detour::~Detour() { detours.fetch_sub(1, std::memory_order_relaxed); }

LaunchWatch::LaunchWatch(FunctionRef<void(const Call&)> before) : before_(before), slot_(innermost_watch, this) {}

void launch(const Call& call) {
  if (detours.load(std::memory_order_relaxed) == 0) return cpu_backend.run(call);
  if (innermost_watch != nullptr) innermost_watch->tell(call);
  if (CallSink::innermost != nullptr) return CallSink::innermost->record(call);
  for (const Array& output : call.outputs) {
    if (output.buffer != nullptr) return launch_on_device(call, output.buffer);
  }
  for (const Array& input : call.inputs) {
    if (input.buffer != nullptr) return launch_on_device(call, input.buffer);
  }
  cpu_backend.run(call);
}

bool supports(const Kernel& kernel) {
  return !composes_everything && backend_of(current_device).supports({kernel, {}, {}});
}

int64_t workspace_size(const Reduce& reduce, const Array& x) {
  return composes_everything ? 0 : backend_of(device_of(x.buffer)).workspace_size(reduce, x);
}

Shape common_shape(std::span<const Array> inputs) {
  Shape shape = inputs[0].shape();
  for (const Array& input : inputs.subspan(1)) {
    if (!input.shape().empty() && input.shape() != shape) shape = broadcast_shapes(shape, input.shape());
  }
  return shape;
}

void fail_two_devices(Device first, Device second) {
  fail<DeviceError>("the tensors are on two devices, ", first, " and ", second, "; move one with sg::to(x, device)");
}

Temporary::Temporary(const Shape& shape, DType dtype, DeviceBackend* backend) : layout_(shape) {
  const int64_t bytes = layout_.numel() * item_size(dtype);
  if (backend != nullptr) {
    if (Budget::current != nullptr) Budget::current->take(bytes, "a kernel's scratch memory");
    buffer_ = backend->allocate(bytes);
  }
  array_ = {backend != nullptr ? Buffer::origin() : scratch_.emplace(bytes).data(), dtype, &layout_, buffer_};
}

Temporary::~Temporary() {
  if (buffer_ == nullptr) return;
  if (Budget::current != nullptr) Budget::current->give_back(layout_.numel() * item_size(array_.dtype));
  buffer_->backend->release(buffer_);
}

}  // namespace detail::kernels

std::string Device::name() const { return is_cpu() ? "cpu" : backend_->name(); }

std::ostream& operator<<(std::ostream& out, Device device) { return out << device.name(); }

void synchronize(Device device) {
  if (!device.is_cpu()) detail::kernels::DeviceBackend::of(device)->synchronize();
}

MemoryStats memory_stats(Device device) {
  return device.is_cpu() ? MemoryStats{} : detail::kernels::DeviceBackend::of(device)->memory_stats();
}

void reset_peak_memory(Device device) {
  if (!device.is_cpu()) detail::kernels::DeviceBackend::of(device)->reset_peak_memory();
}

}  // namespace subgrad
