#pragma once

// All that the CUDA driver takes from NVIDIA's libraries. Constructing one of these looks up each of its functions.

#include <subgrad/core/kernels/gpu/shared_library.hpp>

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>

namespace subgrad::detail::kernels::gpu {

struct CudaApi {
  SharedLibrary library{"libcuda.so.1", "install NVIDIA's driver, or use another device"};

  SUBGRAD_SYMBOL(cuInit);
  SUBGRAD_SYMBOL(cuGetErrorString);
  SUBGRAD_SYMBOL(cuDriverGetVersion);
  SUBGRAD_SYMBOL(cuDeviceGetCount);
  SUBGRAD_SYMBOL(cuDeviceGet);
  SUBGRAD_SYMBOL(cuDeviceGetName);
  SUBGRAD_SYMBOL(cuDeviceGetAttribute);
  SUBGRAD_SYMBOL(cuDeviceTotalMem);
  SUBGRAD_SYMBOL(cuDevicePrimaryCtxRetain);
  SUBGRAD_SYMBOL(cuCtxGetCurrent);
  SUBGRAD_SYMBOL(cuCtxSetCurrent);
  SUBGRAD_SYMBOL(cuStreamSynchronize);
  SUBGRAD_SYMBOL(cuMemAlloc);
  SUBGRAD_SYMBOL(cuMemFree);
  SUBGRAD_SYMBOL(cuMemAllocHost);
  SUBGRAD_SYMBOL(cuEventCreate);
  SUBGRAD_SYMBOL(cuEventRecord);
  SUBGRAD_SYMBOL(cuEventSynchronize);
  SUBGRAD_SYMBOL(cuMemcpyHtoDAsync);
  SUBGRAD_SYMBOL(cuMemcpyDtoH);
  SUBGRAD_SYMBOL(cuModuleLoadData);
  SUBGRAD_SYMBOL(cuModuleGetFunction);
  SUBGRAD_SYMBOL(cuLaunchKernel);
};

struct NvrtcApi {
  SharedLibrary library{text("libnvrtc.so.", CUDA_VERSION / 1000),
                        "install the CUDA toolkit, or add the folder of its libraries to LD_LIBRARY_PATH"};

  SUBGRAD_SYMBOL(nvrtcVersion);
  SUBGRAD_SYMBOL(nvrtcGetErrorString);
  SUBGRAD_SYMBOL(nvrtcGetNumSupportedArchs);
  SUBGRAD_SYMBOL(nvrtcGetSupportedArchs);
  SUBGRAD_SYMBOL(nvrtcCreateProgram);
  SUBGRAD_SYMBOL(nvrtcDestroyProgram);
  SUBGRAD_SYMBOL(nvrtcCompileProgram);
  SUBGRAD_SYMBOL(nvrtcGetProgramLogSize);
  SUBGRAD_SYMBOL(nvrtcGetProgramLog);
  SUBGRAD_SYMBOL(nvrtcGetCUBINSize);
  SUBGRAD_SYMBOL(nvrtcGetCUBIN);
  SUBGRAD_SYMBOL(nvrtcGetPTXSize);
  SUBGRAD_SYMBOL(nvrtcGetPTX);
};

struct CublasApi {
  SharedLibrary library{text("libcublas.so.", CUBLAS_VER_MAJOR), "install the CUDA toolkit"};

  SUBGRAD_SYMBOL(cublasCreate);
  SUBGRAD_SYMBOL(cublasGetStatusString);
  SUBGRAD_SYMBOL(cublasSgemmStridedBatched);
  SUBGRAD_SYMBOL(cublasDgemmStridedBatched);
};

struct CublasLtApi {
  SharedLibrary library{text("libcublasLt.so.", CUBLAS_VER_MAJOR), "install the CUDA toolkit"};

  SUBGRAD_SYMBOL(cublasLtCreate);
  SUBGRAD_SYMBOL(cublasLtGetStatusString);
  SUBGRAD_SYMBOL(cublasLtMatmulDescInit_internal);
  SUBGRAD_SYMBOL(cublasLtMatmulDescSetAttribute);
  SUBGRAD_SYMBOL(cublasLtMatrixLayoutInit_internal);
  SUBGRAD_SYMBOL(cublasLtMatrixLayoutSetAttribute);
  SUBGRAD_SYMBOL(cublasLtMatmulPreferenceInit_internal);
  SUBGRAD_SYMBOL(cublasLtMatmulPreferenceSetAttribute);
  SUBGRAD_SYMBOL(cublasLtMatmulAlgoGetHeuristic);
  SUBGRAD_SYMBOL(cublasLtMatmul);
};

/// All that an image depends on, besides its source.
std::string compiler_name(const NvrtcApi& nvrtc, int capability);

/// The image of a kernel for a compute capability, such as 90 for 9.0. It needs no card and no driver. The image is a
/// cubin, or PTX for a card that is newer than NVRTC.
std::string compile_for_cuda(const NvrtcApi& nvrtc, const std::string& source, int capability);

}  // namespace subgrad::detail::kernels::gpu
