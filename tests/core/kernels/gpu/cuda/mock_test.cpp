// The CUDA driver's copies, addresses, contexts and errors, on mock_driver.cpp.

#include <subgrad/core/kernels/gpu/cuda/cublas.hpp>
#include <subgrad/core/tensor_access.hpp>

#include "support/support.hpp"

#if __has_include(<dlpack/dlpack.h>)
#include <subgrad/dlpack.hpp>
#endif

namespace subgrad::test {
namespace {

using namespace detail::kernels::gpu;

TEST_CASE("work on one card leaves the thread on the card that it was on", "[mock]") {
  const auto current = [] {
    CUcontext context = nullptr;
    CudaApi().cuCtxGetCurrent(&context);
    return static_cast<void*>(context);
  };
  void* const first = native_queue("cuda:0").context;
  REQUIRE(current() == first);
  to(to(ones({3}), "cuda:1") + 1, "cpu");
  release_cached_memory();
  CHECK(current() == first);
  CHECK(native_queue("cuda:1").context != first);
}

TEST_CASE("cached buffers make room for a new kernel", "[mock]") {
  const Tensor x = to(ones({3}), "cuda");
  Tensors blocks;
  CHECK(throws<DeviceError>(
      [&] {
        for (;;) blocks.push_back(detail::uninitialized({8 << 20}, DType::float32, "cuda"));
      },
      {"out of memory"}));
  CHECK(throws<DeviceError>([&] { sin(x); }, {"load a kernel"}));
  blocks.clear();
  CHECK_NOTHROW(sin(x));
  release_cached_memory();
}

TEST_CASE("a fault is not blamed on the next kernel that is loaded", "[mock]") {
  auto& result = *static_cast<CUresult*>(CudaApi().library.find("mock_load_result"));
  const Tensor x = to(ones({3}), "cuda");
  result = CUDA_ERROR_ILLEGAL_ADDRESS;
  CHECK(throws<DeviceError>([&] { cos(x); }, {"an illegal access", "earlier kernel"}));
  result = CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  CHECK(throws<DeviceError>([&] { cos(x); }, {"update the driver"}));
  result = CUDA_SUCCESS;
}

TEST_CASE("what cuBLASLt refuses, or would misread, is left to the fallback", "[mock]") {
  static cublasStatus_t of_heuristic;
  static cublasStatus_t of_product;
  CublasLtApi api;
  api.cublasLtCreate = [](auto...) { return CUBLAS_STATUS_SUCCESS; };
  api.cublasLtMatmulAlgoGetHeuristic = [](auto... arguments) {
    *std::get<int*>(std::tuple(arguments...)) = 1;
    return of_heuristic;
  };
  api.cublasLtMatmul = [](auto...) { return of_product; };
  const Drivers drivers = cuda_drivers();
  Context context({}, 0, *drivers[0]);
  const Context::Entered entered(context);
  const auto multiplies = [&](cublasStatus_t heuristic, cublasStatus_t product, int64_t bias_offset = 0) {
    of_heuristic = heuristic;
    of_product = product;
    const GemmMatrix matrix{256, 0, 8, 0};
    return CublasLt(api, context)
        .multiply({DType::float32, DType::float32, 8, 8, 8, 1, matrix, matrix, matrix, false,
                   GemmMatrix{256, bias_offset, 8, 0}});
  };
  CHECK(multiplies(CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_SUCCESS));
  CHECK(!multiplies(CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_SUCCESS, 1));
  CHECK(!multiplies(CUBLAS_STATUS_INVALID_VALUE, CUBLAS_STATUS_SUCCESS));
  CHECK(!multiplies(CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_NOT_SUPPORTED));
  CHECK(throws<DeviceError>([&] { multiplies(CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_EXECUTION_FAILED); }, {"cuBLAS"}));
}

TEST_CASE("uploads arrive whole, though they go round the pinned memory before any is waited for", "[mock]") {
  const auto values = [](int64_t count) { return arange(count, 2 * count, 1, DType::int32); };
  const Ints counts{3, 9'000'001, 5, 20'000'000, 1000, 8'388'608, 7};
  Tensors sent;
  for (const int64_t count : counts) sent.push_back(to(values(count), "cuda"));
  for (size_t i = 0; i < sent.size(); ++i) CHECK(all(to(sent[i], "cpu") == values(counts[i])).item<bool>());
}

#if __has_include(<dlpack/dlpack.h>)
TEST_CASE("DLPack names a card by its number, and an element by its address", "[mock]") {
  DLManagedTensor* const managed = to_dlpack(to(tensor({{1.F, 2.F}, {3.F, 4.F}}), "cuda:1")[1]);
  DLTensor& x = managed->dl_tensor;
  CHECK((x.device.device_type == kDLCUDA && x.device.device_id == 1 && x.byte_offset == 0));
  CHECK(*static_cast<const float*>(x.data) == 3);
  x.byte_offset = sizeof(float);
  x.shape[0] = 1;
  const Tensor returned = from_dlpack(managed);
  CHECK(returned.device() == Device("cuda:1"));
  CHECK(returned.item<float>() == 4);
}
#endif

}  // namespace
}  // namespace subgrad::test
