#include <subgrad/core/kernels/gpu/cuda/libraries.hpp>
#include <subgrad/core/kernels/gpu/driver.hpp>

#include <algorithm>
#include <memory>
#include <vector>

namespace subgrad::detail::kernels::gpu {
namespace {

/// A tie is found by comparing values, so each must have the same bits wherever it is computed.
constexpr const char* no_contraction = "--fmad=false";

}  // namespace

std::string compiler_name(const NvrtcApi& nvrtc, int capability) {
  int major = 0;
  int minor = 0;
  nvrtc.nvrtcVersion(&major, &minor);
  return text("NVRTC ", major, '.', minor, " for sm_", capability, ' ', no_contraction);
}

std::unique_ptr<Driver> cuda_compiling_driver() {
  constexpr int capability = 90;
  const NvrtcApi nvrtc;
  const std::string compiler = compiler_name(nvrtc, capability);
  return compiling_driver({text("sm_", capability), compiler, int64_t{80} << 30, true, true, capability},
                          std::string(source_file("cuda")),
                          [nvrtc](const std::string& source) { return compile_for_cuda(nvrtc, source, capability); });
}

std::string compile_for_cuda(const NvrtcApi& nvrtc, const std::string& source, int capability) {
  const auto check = [&](nvrtcResult result) {
    if (result != NVRTC_SUCCESS) fail<DeviceError>("NVRTC failed: ", nvrtc.nvrtcGetErrorString(result));
  };
  int count = 0;
  check(nvrtc.nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(nvrtc.nvrtcGetSupportedArchs(known.data()));
  std::erase_if(known, [&](int other) { return other > capability; });
  if (known.empty()) {
    fail<DeviceError>("this CUDA toolkit no longer compiles for a card of compute capability ", capability / 10, '.',
                      capability % 10, "; build subgrad with an older toolkit, or use the device opencl");
  }
  const int target = *std::ranges::max_element(known);
  const bool native = target == capability;

  nvrtcProgram program = nullptr;
  check(nvrtc.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(nvrtc.nvrtcDestroyProgram)> owner(&program, nvrtc.nvrtcDestroyProgram);
  const auto fetch = [&](auto get_size, auto get) {
    size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  };
  const std::string architecture = text("--gpu-architecture=", native ? "sm_" : "compute_", target);
  const char* const options[] = {architecture.c_str(), "--std=c++17", no_contraction, "--disable-warnings"};
  if (nvrtc.nvrtcCompileProgram(program, std::size(options), options) != NVRTC_SUCCESS) {
    fail<DeviceError>("NVRTC could not compile a kernel: ",
                      fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).c_str());
  }
  return native ? fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN) : fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX);
}

}  // namespace subgrad::detail::kernels::gpu
