#pragma once

#include <subgrad/core/base/device.hpp>
#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/kernels/array.hpp>

#include <optional>
#include <string>
#include <utility>

namespace subgrad::detail::kernels {

struct Call;
struct Reduce;

/// What runs the calls of one device. Any thread may use it.
class Backend {
 public:
  /// Whether it has the optional kernel of the call, whose arrays are not known yet.
  virtual bool supports(const Call& call) const = 0;
  virtual int64_t workspace_size(const Reduce& /*reduce*/, const Array& /*x*/) const { return 0; }
  virtual void run(const Call& call) = 0;

 protected:
  ~Backend() = default;
};

/// Its memory is the host's, and its calls are done when they return.
extern Backend& cpu_backend;

/// What a device has done so far.
struct Activity {
  int64_t launches = 0;
  int64_t groups = 0;
  int64_t library_products = 0;
  /// Kernels that were used for the first time, and those of them that the cache on disk did not have.
  int64_t new_kernels = 0;
  int64_t compilations = 0;
  int64_t uploads = 0;
  int64_t uploaded_bytes = 0;
  int64_t downloads = 0;
  int64_t downloaded_bytes = 0;
};

/// A back end with memory of its own, and one queue on which all its work runs in order.
class DeviceBackend : public Backend {
 public:
  /// Null for the CPU.
  static DeviceBackend* of(Device device) { return device.backend_; }
  Device device() {
    Device handle;
    handle.backend_ = this;
    return handle;
  }

  virtual std::string name() const = 0;
  virtual std::string description() const = 0;
  /// Throws if the device cannot hold `dtype`.
  virtual void require(DType dtype) const = 0;
  virtual Activity activity() const = 0;

  /// At least `bytes`, uninitialised. Running out is a `DeviceError`.
  virtual Buffer* allocate(int64_t bytes) = 0;
  /// Work that is still queued may go on using it.
  virtual void release(Buffer* buffer) noexcept = 0;
  virtual MemoryStats memory_stats() const = 0;
  virtual void reset_peak_memory() = 0;

  // The arrays are contiguous and not empty. The host's memory is free for other use on return.
  virtual void upload(const Array& to, const std::byte* from) = 0;
  /// This and the next wait for the queue, and then throw the first error that a `CheckRange` found.
  virtual void download(std::byte* to, const Array& from) = 0;
  virtual void synchronize() = 0;
  /// Only waits, and leaves any error to the next of those.
  virtual void drain() noexcept = 0;

  /// The driver's context and queue.
  virtual std::pair<void*, void*> native_queue() = 0;

 protected:
  DeviceBackend();
  ~DeviceBackend() = default;
};

/// While it is set, this thread's downloads leave such an error to a later wait. It is for code that cannot throw.
inline thread_local constinit bool leaves_checks_pending = false;

inline Device device_of(const Buffer* buffer) { return buffer != nullptr ? buffer->backend->device() : Device(); }

/// A contiguous array that a back end needs within one call. It counts against the thread's `Budget` as a tensor does.
class Temporary {
 public:
  /// On the host if `backend` is null.
  Temporary(const Shape& shape, DType dtype, DeviceBackend* backend = nullptr);
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;
  ~Temporary();

  const Array& array() const { return array_; }
  operator const Array&() const { return array_; }

 private:
  Layout layout_;
  std::optional<Scratch> scratch_;
  Buffer* buffer_ = nullptr;
  Array array_;
};

}  // namespace subgrad::detail::kernels
