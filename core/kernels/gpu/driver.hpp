#pragma once

// The little that differs between CUDA and OpenCL on the host.

#include <subgrad/core/base/dtype.hpp>
#include <subgrad/core/kernels/gpu/convolver.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace subgrad::detail::kernels::gpu {

// Every kernel keeps to what all GPUs allow: work-groups of this many items, and this much local memory.
inline constexpr int64_t group_size = 256;
inline constexpr int64_t most_local_bytes = 32 << 10;

/// The text of a file of source/, by its name without the extension. The build embeds them.
std::string_view source_file(std::string_view name);

/// One operand of a `Gemm`, counted in elements.
struct GemmMatrix {
  uint64_t handle;
  int64_t offset;
  int64_t leading;
  int64_t batch_stride;
  bool transposed = false;
};

/// c[m, n] = a[m, k] b[k, n], plus c if it `accumulates`, for each of `batches`. The matrices are column-major, as
/// BLAS wants them, and floating. Every number fits an int, but for the offsets.
struct Gemm {
  DType dtype;
  /// That of c: the same, or float32 for half types.
  DType result;
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t batches;
  GemmMatrix a;
  GemmMatrix b;
  GemmMatrix c;
  bool accumulates;
  /// A column of that dtype, which is added to each of c.
  std::optional<GemmMatrix> bias;
};

/// A kernel with all that it needs to run.
struct Launch {
  void* kernel;
  int64_t groups;
  /// Each is a buffer's handle or a 64-bit number.
  std::vector<uint64_t> arguments;
  /// That of the kernel's file, and the size of the arrays that it takes. Each array counts once.
  const char* name;
  int64_t bytes;
};

/// One device under one API, with one queue. It takes nothing of the device until it is first used. One thread calls
/// it at a time, and any failure is a `DeviceError`.
class Driver {
 public:
  struct Properties {
    std::string model;
    /// All that a compiled kernel depends on, besides its source.
    std::string compiler;
    int64_t memory_bytes = 0;
    bool has_float64 = true;
    bool is_gpu = true;
    /// CUDA's compute capability, such as 90; 0 under OpenCL.
    int capability = 0;
  };

  virtual ~Driver() = default;

  /// 0 if there is no room.
  virtual uint64_t allocate(int64_t bytes) = 0;
  virtual void free(uint64_t handle) noexcept = 0;
  /// It copies the bytes aside, and waits only if many are still on their way.
  virtual void upload(uint64_t handle, int64_t offset, const std::byte* from, int64_t bytes) = 0;
  /// It waits for the queue.
  virtual void download(std::byte* to, uint64_t handle, int64_t offset, int64_t bytes) = 0;
  virtual void finish() = 0;
  /// Its context and its queue, ready for the calling thread to use.
  virtual std::pair<void*, void*> native_queue() = 0;

  /// The text that goes before a kernel's portable source.
  virtual std::string prelude() const = 0;
  virtual std::string compile(const std::string& source) = 0;
  /// The kernel of that name, which lives as long as the process; null if the device refuses the binary.
  virtual void* load(const std::string& binary, const std::string& name) = 0;
  /// It has at least one group.
  virtual void launch(Launch& launch) = 0;
  /// False, with nothing done, if the vendor's library is not installed or does not take the product.
  virtual bool gemm(const Gemm& gemm) = 0;

  Properties properties;
  /// Null if the driver knows no library of convolutions.
  std::unique_ptr<Convolver> convolver;
  /// Frees the buffers that the back end has cached.
  std::function<void()> make_room;
};

using Drivers = std::vector<std::unique_ptr<Driver>>;

// Where there is no device, these throw a `DeviceError` that gives the cause and the remedy.
Drivers cuda_drivers();
/// GPUs come first.
Drivers opencl_drivers();

using Compile = std::function<std::string(const std::string& source)>;

/// A driver that compiles each kernel and runs none. What is read from it is zeros.
std::unique_ptr<Driver> compiling_driver(Driver::Properties properties, std::string prelude, Compile compile);
/// One for an H100, which needs only NVRTC.
std::unique_ptr<Driver> cuda_compiling_driver();

}  // namespace subgrad::detail::kernels::gpu
