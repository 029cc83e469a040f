#pragma once

// cuDNN is optional, both when subgrad is built and when it runs.

#include <subgrad/core/kernels/gpu/cuda/context.hpp>
#include <subgrad/core/kernels/gpu/shared_library.hpp>

#ifdef SUBGRAD_HAS_CUDNN
#include <cudnn_graph.h>
#endif

namespace subgrad::detail::kernels::gpu {

#ifdef SUBGRAD_HAS_CUDNN
struct CudnnApi {
  SharedLibrary library{text("libcudnn.so.", CUDNN_MAJOR), "install cuDNN"};

  SUBGRAD_SYMBOL(cudnnCreate);
  SUBGRAD_SYMBOL(cudnnGetErrorString);
  SUBGRAD_SYMBOL(cudnnBackendCreateDescriptor);
  SUBGRAD_SYMBOL(cudnnBackendDestroyDescriptor);
  SUBGRAD_SYMBOL(cudnnBackendSetAttribute);
  SUBGRAD_SYMBOL(cudnnBackendGetAttribute);
  SUBGRAD_SYMBOL(cudnnBackendFinalize);
  SUBGRAD_SYMBOL(cudnnBackendExecute);
};
#endif

/// It loads cuDNN when it is first used. Null in a build without cuDNN.
std::unique_ptr<Convolver> cudnn_convolver(Context& context);

}  // namespace subgrad::detail::kernels::gpu
