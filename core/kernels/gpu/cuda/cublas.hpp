#pragma once

#include <subgrad/core/kernels/gpu/cuda/libraries.hpp>
#include <subgrad/core/kernels/gpu/driver.hpp>

#include <array>
#include <map>

namespace subgrad::detail::kernels::gpu {

/// Products through cuBLASLt, on the default stream of the current context.
class Cublas {
 public:
  /// What NVIDIA recommends for an H100.
  static constexpr size_t workspace_bytes = 32 << 20;

  Cublas(CublasApi api, uint64_t workspace);

  /// False, with nothing done, if it has no method for the product.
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

  CublasApi api_;
  cublasLtHandle_t handle_ = nullptr;
  uint64_t workspace_;
  std::map<Key, Plan> plans_;
};

}  // namespace subgrad::detail::kernels::gpu
