#pragma once

#include <subgrad/core/kernels/gpu/cuda/context.hpp>

#include <array>
#include <map>

namespace subgrad::detail::kernels::gpu {

// Both of these work on the default stream of the current context, and answer as `Driver::gemm` does.

/// Products of float32 and float64, without a bias.
class Cublas {
 public:
  explicit Cublas(const Context& context) : context_(context) {}

  bool multiply(const Gemm& gemm);

 private:
  const Context& context_;
  cublasHandle_t handle_ = nullptr;
};

/// Those of the half types too, with a bias in the epilogue.
class CublasLt {
 public:
  /// What NVIDIA recommends for an H100.
  static constexpr size_t workspace_bytes = 32 << 20;

  CublasLt(CublasLtApi api, const Context& context);

  bool multiply(const Gemm& gemm);

 private:
  /// The library's description of a product, and the method that it chose.
  struct Plan {
    cublasLtMatmulDescOpaque_t product;
    cublasLtMatrixLayoutOpaque_t a;
    cublasLtMatrixLayoutOpaque_t b;
    cublasLtMatrixLayoutOpaque_t c;
    std::optional<cublasLtMatmulAlgo_t> method;
  };
  using Key = std::array<int64_t, 16>;

  Plan plan_for(const Gemm& gemm) const;
  void check(cublasStatus_t status) const;

  CublasLtApi api_;
  cublasLtHandle_t handle_ = nullptr;
  CUdeviceptr workspace_ = 0;
  std::map<Key, Plan> plans_;
};

}  // namespace subgrad::detail::kernels::gpu
