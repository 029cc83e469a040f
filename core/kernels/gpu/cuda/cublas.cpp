#include <subgrad/core/kernels/gpu/cuda/cublas.hpp>

#include <bit>

namespace subgrad::detail::kernels::gpu {
namespace {

/// A program whose shapes keep changing starts afresh after so many.
constexpr size_t most_plans = 4096;

cudaDataType_t type_for(DType dtype) {
  if (item_size(dtype) == 2) return dtype == DType::float16 ? CUDA_R_16F : CUDA_R_16BF;
  return dtype == DType::float32 ? CUDA_R_32F : CUDA_R_64F;
}

cublasOperation_t turn_of(const GemmMatrix& matrix) { return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

uint64_t address_of(const GemmMatrix& matrix, DType dtype) { return matrix.handle + matrix.offset * item_size(dtype); }

/// In bytes. No method needs more than 16, and with more the choice would depend on where a buffer happens to lie.
uint32_t alignment_of(const GemmMatrix& matrix, DType dtype) {
  return 1U << std::countr_zero(address_of(matrix, dtype) | matrix.batch_stride * item_size(dtype) | 16U);
}

/// Only the kernels for tensor cores do, and they need rows of whole chunks. Any other product is rounded first.
bool adds_bias_before_rounding(const Gemm& g) {
  const auto is_aligned = [&](const GemmMatrix& matrix) {
    return matrix.leading % 8 == 0 && alignment_of(matrix, g.dtype) == 16;
  };
  return is_aligned(g.a) && is_aligned(g.b) && is_aligned(g.c);
}

/// Some versions call a product with a bias and a size of 1 invalid.
bool is_refusal(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE ||
         status == CUBLAS_STATUS_ARCH_MISMATCH;
}

}  // namespace

bool Cublas::multiply(const Gemm& g) {
  static const std::optional<CublasApi>& api = *new std::optional(if_installed<CublasApi>());
  if (!api || g.bias || item_size(g.dtype) == 2) return false;
  const auto run = [&]<class T>(auto function, T one) {
    const auto first = [&](const GemmMatrix& matrix) { return std::bit_cast<T*>(address_of(matrix, g.dtype)); };
    const T beta = g.accumulates ? 1 : 0;
    return function(handle_, turn_of(g.a), turn_of(g.b), g.m, g.n, g.k, &one, first(g.a), g.a.leading, g.a.batch_stride,
                    first(g.b), g.b.leading, g.b.batch_stride, &beta, first(g.c), g.c.leading, g.c.batch_stride,
                    g.batches);
  };
  // A new handle has the default math mode, in which float32 products do not use TF32.
  cublasStatus_t status =
      handle_ == nullptr ? context_.with_room([&] { return api->cublasCreate(&handle_); }) : CUBLAS_STATUS_SUCCESS;
  if (status == CUBLAS_STATUS_SUCCESS) {
    status =
        g.dtype == DType::float32 ? run(api->cublasSgemmStridedBatched, 1.F) : run(api->cublasDgemmStridedBatched, 1.0);
  }
  if (status != CUBLAS_STATUS_SUCCESS) fail<DeviceError>("cuBLAS failed: ", api->cublasGetStatusString(status));
  return true;
}

CublasLt::CublasLt(CublasLtApi api, const Context& context) : api_(std::move(api)) {
  context.check(context.with_room([&] { return context.cuda.cuMemAlloc(&workspace_, workspace_bytes); }),
                "allocate cuBLAS's workspace");
  const cublasStatus_t status = context.with_room([&] { return api_.cublasLtCreate(&handle_); });
  if (status != CUBLAS_STATUS_SUCCESS) context.cuda.cuMemFree(workspace_);
  check(status);
}

void CublasLt::check(cublasStatus_t status) const {
  if (status != CUBLAS_STATUS_SUCCESS) fail<DeviceError>("cuBLAS failed: ", api_.cublasLtGetStatusString(status));
}

CublasLt::Plan CublasLt::plan_for(const Gemm& g) const {
  Plan plan{};
  const auto set = [&](auto function, auto* description, auto attribute, auto value) {
    check(function(description, attribute, &value, sizeof(value)));
  };
  // These compute types never use TF32, nor add in a half type.
  const bool is_double = g.result == DType::float64;
  check(api_.cublasLtMatmulDescInit_internal(&plan.product, sizeof(plan.product),
                                             is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                                             is_double ? CUDA_R_64F : CUDA_R_32F));
  const auto describe = api_.cublasLtMatmulDescSetAttribute;
  set(describe, &plan.product, CUBLASLT_MATMUL_DESC_TRANSA, turn_of(g.a));
  set(describe, &plan.product, CUBLASLT_MATMUL_DESC_TRANSB, turn_of(g.b));
  if (g.bias) {
    set(describe, &plan.product, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(describe, &plan.product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, address_of(*g.bias, g.result));
  }

  cublasLtMatmulPreferenceOpaque_t wishes;
  check(api_.cublasLtMatmulPreferenceInit_internal(&wishes, sizeof(wishes)));
  const auto wish = api_.cublasLtMatmulPreferenceSetAttribute;
  set(wish, &wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{workspace_bytes});
  set(wish, &wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(wish, &wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(g.a, g.dtype));
  set(wish, &wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(g.b, g.dtype));
  set(wish, &wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(g.c, g.result));
  set(wish, &wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(g.c, g.result));

  const auto lay_out = [&](cublasLtMatrixLayout_t layout, const GemmMatrix& matrix, DType dtype, int64_t rows,
                           int64_t cols) {
    if (matrix.transposed) std::swap(rows, cols);
    check(api_.cublasLtMatrixLayoutInit_internal(layout, sizeof(*layout), type_for(dtype), rows, cols, matrix.leading));
    const auto note = api_.cublasLtMatrixLayoutSetAttribute;
    set(note, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(g.batches));
    set(note, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
  };
  lay_out(&plan.a, g.a, g.dtype, g.m, g.k);
  lay_out(&plan.b, g.b, g.dtype, g.k, g.n);
  lay_out(&plan.c, g.c, g.result, g.m, g.n);

  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const cublasStatus_t status = api_.cublasLtMatmulAlgoGetHeuristic(handle_, &plan.product, &plan.a, &plan.b, &plan.c,
                                                                    &plan.c, &wishes, 1, &best, &found);
  if (!is_refusal(status)) check(status);
  if (status == CUBLAS_STATUS_SUCCESS && found > 0) plan.method = best.algo;
  return plan;
}

bool CublasLt::multiply(const Gemm& g) {
  // The heuristic cannot be told how a bias is aligned.
  if (g.bias && alignment_of(*g.bias, g.result) < 16) return false;
  if (g.bias && is_half(g.result) && !adds_bias_before_rounding(g)) return false;
  const auto form = [](const GemmMatrix& matrix, DType dtype) -> int64_t {
    return 2 * alignment_of(matrix, dtype) + (matrix.transposed ? 1 : 0);
  };
  const Key key{g.m,
                g.n,
                g.k,
                g.batches,
                static_cast<int64_t>(g.dtype),
                static_cast<int64_t>(g.result),
                g.a.leading,
                g.a.batch_stride,
                form(g.a, g.dtype),
                g.b.leading,
                g.b.batch_stride,
                form(g.b, g.dtype),
                g.c.leading,
                g.c.batch_stride,
                form(g.c, g.result),
                g.bias ? 1 : 0};
  if (plans_.size() > most_plans) plans_.clear();
  auto found = plans_.find(key);
  if (found == plans_.end()) found = plans_.emplace(key, plan_for(g)).first;
  Plan& plan = found->second;
  if (!plan.method) return false;

  if (g.bias) {
    const uint64_t bias = address_of(*g.bias, g.result);
    check(api_.cublasLtMatmulDescSetAttribute(&plan.product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof(bias)));
  }
  const auto pointer = [](const GemmMatrix& matrix, DType dtype) {
    return std::bit_cast<void*>(address_of(matrix, dtype));
  };
  const auto run = [&]<class T>(T one) {
    const T beta = g.accumulates ? 1 : 0;
    void* const c = pointer(g.c, g.result);
    return api_.cublasLtMatmul(handle_, &plan.product, &one, pointer(g.a, g.dtype), &plan.a, pointer(g.b, g.dtype),
                               &plan.b, &beta, c, &plan.c, c, &plan.c, &*plan.method, std::bit_cast<void*>(workspace_),
                               workspace_bytes, nullptr);
  };
  const cublasStatus_t status = g.result == DType::float64 ? run(1.0) : run(1.F);
  status == CUBLAS_STATUS_NOT_SUPPORTED ? plan.method.reset() : check(status);
  return plan.method.has_value();
}

}  // namespace subgrad::detail::kernels::gpu
