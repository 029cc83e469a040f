#pragma once

// The one back end of CUDA and OpenCL devices. It plans each call as launches of the kernels in source/.

#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/kernels/gpu/memory_pool.hpp>
#include <subgrad/core/kernels/launch.hpp>

#include <mutex>
#include <unordered_map>

namespace subgrad::detail::kernels::gpu {

/// A device on that driver, which lives as long as the process.
Device new_device(std::string name, std::unique_ptr<Driver> driver);

class GpuBackend final : public DeviceBackend {
 public:
  GpuBackend(std::string name, std::unique_ptr<Driver> driver);

  std::string name() const override { return name_; }
  std::string description() const override;
  void require(DType dtype) const override;
  Activity activity() const override;

  bool supports(const Call& call) const override;
  int64_t workspace_size(const Reduce& reduce, const Array& x) const override;
  void run(const Call& call) override;

  Buffer* allocate(int64_t bytes) override;
  void release(Buffer* buffer) noexcept override;
  MemoryStats memory_stats() const override;
  void reset_peak_memory() override;
  void upload(const Array& to, const std::byte* from) override;
  void download(std::byte* to, const Array& from) override;
  void synchronize() override;
  void drain() noexcept override;
  std::pair<void*, void*> native_queue() override;

  void release_cached_memory();

  // The rest is for the plans of calls, which `run` has locked for.

  const Driver::Properties& properties() const { return driver_->properties; }
  /// float64, or float32 on a device that lacks it.
  DType widest_float() const { return driver_->properties.has_float64 ? DType::float64 : DType::float32; }
  /// The kernel that `files` of source/ and then `more_source` make under `macros`. It is compiled if it is new.
  void* kernel_for(const std::string& macros, std::initializer_list<const char*> files, std::string_view more_source);
  void launch(Launch& launch);
  bool gemm(const Gemm& gemm);
  Convolver* convolver() const { return driver_->convolver.get(); }

  /// Two int64 on the device, which the next wait reads: 0 or the number of a check that failed, and its element's
  /// bits.
  Array fault();
  /// The number under which the check reports there.
  int64_t expect(const CheckRange& check, DType dtype);

  /// A map that has been planned, with the place among its arguments at which each of its arrays starts.
  struct KnownMap {
    Launch launch;
    SmallVector<size_t, 6> places;
  };
  /// By all that their plans depend on. Putting a kernel's macros together takes half as long as launching it.
  std::unordered_map<std::string, KnownMap> known_maps;

 private:
  /// A `CheckRange` that has been queued since the last wait.
  struct PendingCheck {
    decltype(CheckRange::fail) fail;
    std::vector<int64_t> details;
    DType dtype;
    std::string op;

    bool operator==(const PendingCheck&) const = default;
  };

  void* build(const std::string& source, const std::string& name);
  void read(std::byte* to, const Buffer& buffer, int64_t offset, int64_t bytes);
  /// Reads the fault and, in the same transfer, the `bytes` that follow it in the mailbox.
  void read_mailbox(std::byte* to, int64_t bytes);

  std::string name_;
  std::unique_ptr<Driver> driver_;
  mutable std::recursive_mutex mutex_;
  MemoryPool pool_;
  std::unordered_map<std::string, void*> kernels_;  // by macros and files
  Buffer* mailbox_ = nullptr;
  std::vector<PendingCheck> checks_;
  Activity activity_;
};

}  // namespace subgrad::detail::kernels::gpu
