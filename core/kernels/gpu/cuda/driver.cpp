// All work goes to the default stream of the device's primary context, which cuBLAS and the CUDA runtime use too.

#include <subgrad/core/kernels/gpu/cuda/cublas.hpp>
#include <subgrad/core/kernels/gpu/cuda/cudnn.hpp>

#include <algorithm>
#include <cstring>

namespace subgrad::detail::kernels::gpu {
namespace {

/// Whether a kernel did not load for what is in its image, and not for the state of the card.
bool is_refusal(CUresult result) {
  return std::ranges::count(
             std::array{CUDA_ERROR_INVALID_IMAGE, CUDA_ERROR_INVALID_PTX, CUDA_ERROR_INVALID_SOURCE,
                        CUDA_ERROR_UNSUPPORTED_PTX_VERSION, CUDA_ERROR_NO_BINARY_FOR_GPU, CUDA_ERROR_NOT_FOUND},
             result) > 0;
}

class CudaDriver final : public Driver {
 public:
  CudaDriver(CudaApi cuda, NvrtcApi nvrtc, int ordinal)
      : context_(std::move(cuda), ordinal, *this), nvrtc_(std::move(nvrtc)) {
    char name[256] = {};
    check(cuda_.cuDeviceGetName(name, sizeof(name) - 1, context_.device), "name the device");
    size_t bytes = 0;
    check(cuda_.cuDeviceTotalMem(&bytes, context_.device), "measure the device's memory");
    capability_ = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                  attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    properties = {name, compiler_name(nvrtc_, capability_), static_cast<int64_t>(bytes), true, true, capability_};
    convolver = cudnn_convolver(context_);
  }

  uint64_t allocate(int64_t bytes) override {
    const Context::Entered entered(context_);
    CUdeviceptr address = 0;
    const CUresult result = cuda_.cuMemAlloc(&address, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return 0;
    check(result, "allocate memory");
    return address;
  }

  void free(uint64_t handle) noexcept override try {
    const Context::Entered entered(context_);
    // Queued work may still use it.
    cuda_.cuStreamSynchronize(nullptr);
    cuda_.cuMemFree(handle);
  } catch (const DeviceError&) {
    return;  // a card that is lost has lost its memory too
  }

  void upload(uint64_t handle, int64_t offset, const std::byte* from, int64_t bytes) override {
    const Context::Entered entered(context_);
    while (bytes > 0) {
      Stage& stage = stage_with_room();
      const int64_t piece = std::min(bytes, stage_bytes - stage.used);
      void* const copy = std::memcpy(static_cast<std::byte*>(stage.memory) + stage.used, from, piece);
      stage.used += piece;
      check(cuda_.cuMemcpyHtoDAsync(handle + offset, copy, piece, nullptr), "copy to the device");
      offset += piece;
      from += piece;
      bytes -= piece;
    }
  }

  void download(std::byte* to, uint64_t handle, int64_t offset, int64_t bytes) override {
    const Context::Entered entered(context_);
    check(cuda_.cuMemcpyDtoH(to, handle + offset, bytes), "copy from the device");
  }

  void finish() override {
    const Context::Entered entered(context_);
    check(cuda_.cuStreamSynchronize(nullptr), "finish the queued work");
  }

  std::pair<void*, void*> native_queue() override { return {context_.select(), nullptr}; }

  std::string prelude() const override { return std::string(source_file("cuda")); }

  std::string compile(const std::string& source) override { return compile_for_cuda(nvrtc_, source, capability_); }

  void* load(const std::string& binary, const std::string& name) override {
    const Context::Entered entered(context_);
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    CUresult result = context_.with_room([&] { return cuda_.cuModuleLoadData(&module, binary.c_str()); });
    // With lazy loading, this is where the kernel takes its memory.
    if (result == CUDA_SUCCESS)
      result = context_.with_room([&] { return cuda_.cuModuleGetFunction(&function, module, name.c_str()); });
    if (is_refusal(result)) return nullptr;
    check(result, "load a kernel");
    return function;
  }

  void launch(Launch& launch) override {
    const Context::Entered entered(context_);
    addresses_.clear();
    for (uint64_t& argument : launch.arguments) addresses_.push_back(&argument);
    const auto start = [&] {
      return cuda_.cuLaunchKernel(static_cast<CUfunction>(launch.kernel), launch.groups, 1, 1, group_size, 1, 1, 0,
                                  nullptr, addresses_.data(), nullptr);
    };
    check(context_.with_room(start), "launch a kernel");
  }

  bool gemm(const Gemm& gemm) override {
    const Context::Entered entered(context_);
    if (!blas_) {
      static const std::optional<CublasLtApi>& api = *new std::optional(if_installed<CublasLtApi>());
      if (api) blas_.emplace(*api, context_);
    }
    return (blas_ && blas_->multiply(gemm)) || plain_blas_.multiply(gemm);
  }

 private:
  /// Pinned memory for uploads. A copy from ordinary memory would first wait for the whole queue.
  struct Stage {
    void* memory = nullptr;
    /// Comes after the last copy from it.
    CUevent emptied = nullptr;
    int64_t used = 0;
  };
  static constexpr int64_t stage_bytes = 32 << 20;

  /// The stages are filled in turn, so the host waits only for copies that it queued a whole round ago.
  Stage& stage_with_room() {
    if (stages_[turn_].used == stage_bytes) {
      check(cuda_.cuEventRecord(stages_[turn_].emptied, nullptr), "mark a copy");
      turn_ = (turn_ + 1) % std::size(stages_);
      if (stages_[turn_].used > 0) check(cuda_.cuEventSynchronize(stages_[turn_].emptied), "finish a copy");
      stages_[turn_].used = 0;
    }
    Stage& stage = stages_[turn_];
    if (stage.emptied == nullptr) check(cuda_.cuEventCreate(&stage.emptied, CU_EVENT_DISABLE_TIMING), "make an event");
    if (stage.memory == nullptr) check(cuda_.cuMemAllocHost(&stage.memory, stage_bytes), "pin memory on the host");
    return stage;
  }

  void check(CUresult result, const char* deed) const { context_.check(result, deed); }

  int attribute(CUdevice_attribute which) const {
    int value = 0;
    check(cuda_.cuDeviceGetAttribute(&value, which, context_.device), "describe the device");
    return value;
  }

  Context context_;
  const CudaApi& cuda_ = context_.cuda;
  NvrtcApi nvrtc_;
  int capability_ = 0;
  Cublas plain_blas_{context_};
  std::optional<CublasLt> blas_;
  Stage stages_[4];
  size_t turn_ = 0;
  std::vector<void*> addresses_;  // of the arguments of a launch
};

}  // namespace

Drivers cuda_drivers() {
  const CudaApi cuda;
  int count = 0;
  CUresult result = cuda.cuInit(0);
  if (result == CUDA_SUCCESS) result = cuda.cuDeviceGetCount(&count);
  if (result != CUDA_SUCCESS || count == 0) {
    throw DeviceError(
        text("NVIDIA's driver says: ", words_for(cuda, result == CUDA_SUCCESS ? CUDA_ERROR_NO_DEVICE : result),
             "; check nvidia-smi and CUDA_VISIBLE_DEVICES"));
  }
  int version = 0;
  cuda.cuDriverGetVersion(&version);
  if (version / 1000 < CUDA_VERSION / 1000) {
    throw DeviceError(text("NVIDIA's driver is for CUDA ", version / 1000, ", but subgrad was built with CUDA ",
                           CUDA_VERSION / 1000, "; update the driver, or build with an older toolkit"));
  }
  const NvrtcApi nvrtc;
  Drivers drivers;
  for (int ordinal = 0; ordinal < count; ++ordinal)
    drivers.push_back(std::make_unique<CudaDriver>(cuda, nvrtc, ordinal));
  return drivers;
}

}  // namespace subgrad::detail::kernels::gpu
