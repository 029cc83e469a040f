// A mock of libcuda whose device memory is the host's. It runs no kernel, and puts off each queued copy for as long as
// CUDA may, so a source that is overwritten too early shows. It has two cards, with 1 GiB between them.

#include <cuda.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <vector>

namespace {

struct Copy {
  void* to;
  const void* from;
  size_t bytes;
};

std::vector<Copy> copies;
size_t copies_done = 0;
/// For each event, the copies that were queued before it.
std::deque<size_t> events;

constexpr size_t memory_bytes = size_t{1} << 30;
/// What loading a kernel takes of that.
constexpr size_t module_bytes = 64 << 20;
size_t free_bytes = memory_bytes;
std::map<CUdeviceptr, size_t> allocations;
char contexts[2];
thread_local CUcontext current = nullptr;

CUresult take(size_t bytes) {
  if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (bytes > free_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  free_bytes -= bytes;
  return CUDA_SUCCESS;
}

CUresult run_up_to(size_t count) {
  for (; copies_done < count; ++copies_done) {
    const Copy& copy = copies[copies_done];
    std::memcpy(copy.to, copy.from, copy.bytes);
  }
  return CUDA_SUCCESS;
}

template <class T, class Value>
CUresult give(T* result, Value value) {
  *result = value;
  return CUDA_SUCCESS;
}

}  // namespace

/// A test may set what loading a kernel gives.
CUresult mock_load_result = CUDA_SUCCESS;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult error, const char** words) {
  return give(words, error == CUDA_ERROR_ILLEGAL_ADDRESS ? "an illegal access" : "an error");
}
// NVRTC looks for the driver's cache of kernels.
CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*name*/) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuDriverGetVersion(int* version) { return give(version, CUDA_VERSION); }
CUresult cuDeviceGetCount(int* count) { return give(count, 2); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetName(char* name, int /*length*/, CUdevice /*device*/) { return give(name, 'M'); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute /*which*/, CUdevice /*device*/) { return give(value, 8); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) { return give(bytes, memory_bytes); }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return give(context, reinterpret_cast<CUcontext>(&contexts[device]));
}
CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, current); }
CUresult cuCtxSetCurrent(CUcontext context) { return give(&current, context); }
CUresult cuStreamSynchronize(CUstream /*stream*/) { return run_up_to(copies.size()); }
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (const CUresult result = take(bytes); result != CUDA_SUCCESS) return result;
  *address = std::bit_cast<CUdeviceptr>(std::malloc(bytes));
  return give(&allocations[*address], bytes);
}
CUresult cuMemAllocHost(void** address, size_t bytes) { return give(address, std::malloc(bytes)); }
CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return give(event, reinterpret_cast<CUevent>(&events.emplace_back()));
}
CUresult cuEventRecord(CUevent event, CUstream /*stream*/) {
  return give(reinterpret_cast<size_t*>(event), copies.size());
}
CUresult cuEventSynchronize(CUevent event) { return run_up_to(*reinterpret_cast<size_t*>(event)); }

CUresult cuMemFree(CUdeviceptr address) {
  free_bytes += allocations.extract(address).mapped();
  std::free(std::bit_cast<void*>(address));
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream /*stream*/) {
  copies.push_back({std::bit_cast<void*>(to), from, bytes});
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  copies.push_back({to, std::bit_cast<const void*>(from), bytes});
  return run_up_to(copies.size());
}

CUresult cuModuleLoadData(CUmodule* /*module*/, const void* /*image*/) { return mock_load_result; }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/, const char* /*name*/) {
  *function = reinterpret_cast<CUfunction>(contexts);
  return take(module_bytes);
}
CUresult cuLaunchKernel(CUfunction /*function*/, unsigned groups, unsigned /*y*/, unsigned /*z*/, unsigned /*block_x*/,
                        unsigned /*block_y*/, unsigned /*block_z*/, unsigned /*shared*/, CUstream /*stream*/,
                        void** /*arguments*/, void** /*extra*/) {
  return groups > 0 ? take(0) : CUDA_ERROR_INVALID_VALUE;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
