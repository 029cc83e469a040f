#pragma once

// Code of your own on a device; see docs/device-kernels.md. None of it is recorded, so give it a derivative with
// `CustomOp`.

#include <subgrad/core/tensor.hpp>
#include <subgrad/ops/operand.hpp>

#include <initializer_list>
#include <string>
#include <string_view>

namespace subgrad {

/// A tensor or a number, and its name in the source of a kernel.
struct KernelArgument {
  std::string_view name;
  Operand value;
};

/// A kernel in the C that CUDA and OpenCL share. It is compiled at its first launch with each set of dtypes.
class DeviceKernel {
 public:
  /// `body` is the statements that each work-item runs. `helpers` goes before the kernel, for functions and macros.
  explicit DeviceKernel(std::string body, std::string helpers = {})
      : body_(std::move(body)), helpers_(std::move(helpers)) {}

  /// Queues `items` work-items, rounded up to whole groups of 256, where the tensors are. The outputs must be
  /// contiguous, and the inputs are made so. Source that does not compile is a `DeviceError` with the compiler's words.
  void launch(int64_t items, std::initializer_list<KernelArgument> outputs,
              std::initializer_list<KernelArgument> inputs = {}) const;

 private:
  std::string body_;
  std::string helpers_;
};

/// Where a tensor's element at index zero lies.
struct NativeBuffer {
  /// An address on a CUDA device, or a `cl_mem`.
  void* handle;
  int64_t byte_offset;
};

/// What all of subgrad's work on a device goes through.
struct NativeQueue {
  /// A `CUcontext`, or a `cl_context`.
  void* context;
  /// A `CUstream`, which is null for the default one, or a `cl_command_queue`.
  void* queue;
};

/// Valid while the tensor lives. The tape does not see a write through it. On the CPU it is a `DeviceError`.
NativeBuffer native_buffer(const Tensor& x);
/// Work that you put there runs in order with subgrad's. For CUDA it also makes the context current on this thread.
NativeQueue native_queue(Device device);

}  // namespace subgrad
