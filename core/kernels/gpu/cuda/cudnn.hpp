#pragma once

// cuDNN is optional, both when subgrad is built and when it runs.

#include <subgrad/core/kernels/gpu/convolver.hpp>
#include <subgrad/core/kernels/gpu/shared_library.hpp>

#include <memory>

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

/// It belongs to the current context, which must be current whenever it is used. Null without cuDNN.
std::unique_ptr<Convolver> cudnn_convolver();

}  // namespace subgrad::detail::kernels::gpu
