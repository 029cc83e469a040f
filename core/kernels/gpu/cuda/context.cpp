#include <subgrad/core/kernels/gpu/cuda/context.hpp>

namespace subgrad::detail::kernels::gpu {

std::string words_for(const CudaApi& cuda, CUresult result) {
  const char* words = nullptr;
  return cuda.cuGetErrorString(result, &words) == CUDA_SUCCESS ? words : text("error ", static_cast<int>(result));
}

Context::Entered::Entered(Context& context) : cuda_(context.cuda) {
  context.check(cuda_.cuCtxGetCurrent(&other_), "find the current device");
  if ((other_ != nullptr && other_ == context.handle_) || other_ == context.select()) other_ = nullptr;
}

Context::Entered::~Entered() {
  if (other_ != nullptr) cuda_.cuCtxSetCurrent(other_);
}

Context::Context(CudaApi api, int ordinal, const Driver& driver) : cuda(std::move(api)), driver_(driver) {
  check(cuda.cuDeviceGet(&device, ordinal), "find the device");
}

CUcontext Context::select() {
  if (handle_ == nullptr) check(cuda.cuDevicePrimaryCtxRetain(&handle_, device), "open the device");
  check(cuda.cuCtxSetCurrent(handle_), "select the device");
  return handle_;
}

void Context::check(CUresult result, const char* deed) const {
  if (result == CUDA_SUCCESS) return;
  // After one of these, a context gives the same error to every later call.
  const bool is_sticky = result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_TIMEOUT ||
                         result == CUDA_ERROR_ASSERT ||
                         (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
  fail<DeviceError>(
      "CUDA could not ", deed, ": ", words_for(cuda, result),
      is_sticky ? "; an earlier kernel has faulted, and the card is lost until the program starts again" : "");
}

}  // namespace subgrad::detail::kernels::gpu
