#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/core/trace_watch.hpp>
#include <subgrad/ops/device_kernel.hpp>

#include <algorithm>
#include <bit>

namespace subgrad {

using namespace detail;

namespace {

/// Each takes three of the 128 arguments that OpenCL promises.
constexpr size_t most_arguments = 40;

void check_name(std::string_view name, std::span<const std::string_view> earlier) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const auto may_follow = [&](char c) { return is_letter(c) || (c >= '0' && c <= '9') || c == '_'; };
  if (name.empty() || !is_letter(name[0]) || !std::ranges::all_of(name, may_follow)) {
    fail<ValueError>("\"", name, "\" cannot name an argument; use a letter, and then letters, digits or _");
  }
  if (std::ranges::find(earlier, name) != earlier.end()) fail<ValueError>("two arguments are named ", name);
}

void note_read(const Tensor& x, const char* reader) {
  if (TraceWatch* const watch = TraceWatch::active) watch->on_read(x, reader);
}

}  // namespace

void DeviceKernel::launch(int64_t items, std::initializer_list<KernelArgument> outputs,
                          std::initializer_list<KernelArgument> inputs) const {
  const ErrorName error_name("DeviceKernel");
  if (items < 0) fail<ValueError>("the number of work-items must be 0 or more, not ", items);
  if (outputs.size() == 0) fail<ValueError>("it needs an output");
  if (outputs.size() + inputs.size() > most_arguments) {
    fail<ValueError>(outputs.size() + inputs.size(), " arguments are above the limit of ", most_arguments);
  }
  std::vector<std::string_view> names;
  std::vector<Tensor> tensors;
  for (const auto& [name, value] : outputs) {
    if (value.tensor() == nullptr || !value.tensor()->is_contiguous()) {
      fail<ValueError>("the output ", name, " must be a contiguous tensor");
    }
    check_name(name, names);
    names.push_back(name);
    tensors.push_back(*value.tensor());
  }
  for (const auto& [name, value] : inputs) {
    check_name(name, names);
    names.push_back(name);
    const Tensor* const x = value.tensor();
    if (x != nullptr) note_read(*x, "a DeviceKernel");
    tensors.push_back(x != nullptr ? dense(*x, x->dtype()) : host_scalar(value.number(), value.number().dtype()));
  }
  for (size_t k = 0; k < outputs.size(); ++k) declare_write(tensors[k]);
  const std::vector<kernels::Array> arrays(tensors.begin(), tensors.end());
  kernels::launch({kernels::UserKernel{helpers_, body_, names, items, compute_dtype(tensors[0].dtype())},
                   std::span(arrays).first(outputs.size()), std::span(arrays).subspan(outputs.size())});
}

NativeBuffer native_buffer(const Tensor& x) {
  note_host_access(x, "native_buffer");
  const kernels::Array array = array_of(x);
  if (array.buffer == nullptr) fail<DeviceError>("native_buffer: the tensor is on the CPU; use data<T>() there");
  note_read(x, "native_buffer");
  return {std::bit_cast<void*>(array.buffer->handle), array.offset()};
}

NativeQueue native_queue(Device device) {
  if (device.is_cpu()) fail<DeviceError>("native_queue: the CPU has no queue, since its ops are done when they return");
  const auto [context, queue] = kernels::DeviceBackend::of(device)->native_queue();
  return {context, queue};
}

}  // namespace subgrad
