#define EIGEN_DONT_PARALLELIZE

#include <subgrad/core/kernels/matmul.hpp>

#include <Eigen/Core>

namespace subgrad::detail::kernels {
namespace {

template <class T, int Order>
using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Order>;
template <class Stored>
using Strided = Eigen::Map<Stored, Eigen::Unaligned, Eigen::OuterStride<>>;

template <class T, class F>
void with_map(const Matrix& matrix, int64_t rows, int64_t cols, F f) {
  const auto* data = static_cast<const T*>(matrix.data);
  const Eigen::OuterStride<> pitch(matrix.pitch);
  matrix.transposed ? f(Strided<const Dense<T, Eigen::ColMajor>>(data, rows, cols, pitch))
                    : f(Strided<const Dense<T, Eigen::RowMajor>>(data, rows, cols, pitch));
}

template <class T>
void float_product(const Product& p) {
  Strided<Dense<T, Eigen::RowMajor>> out(static_cast<T*>(p.out), p.m, p.n, Eigen::OuterStride<>(p.out_pitch));
  with_map<T>(p.a, p.m, p.k,
              [&](const auto& a) { with_map<T>(p.b, p.k, p.n, [&](const auto& b) { out.noalias() += a * b; }); });
}

/// Integer products are rare, and not worth two more copies of Eigen's kernels.
template <class T>
void integer_product(const Product& p) {
  const auto at = [](const Matrix& matrix, int64_t row, int64_t col) {
    return static_cast<const T*>(matrix.data)[matrix.transposed ? col * matrix.pitch + row : row * matrix.pitch + col];
  };
  for (int64_t row = 0; row < p.m; ++row) {
    T* __restrict out = static_cast<T*>(p.out) + row * p.out_pitch;
    for (int64_t inner = 0, k = p.k; inner < k; ++inner) {
      const T factor = at(p.a, row, inner);
      for (int64_t col = 0, n = p.n; col < n; ++col) out[col] += factor * at(p.b, inner, col);
    }
  }
}

}  // namespace

template <>
void gemm_on<Isa::SUBGRAD_THIS_ISA>(const Product& product) {
  const int64_t size = product.dtype == DType::float32 || product.dtype == DType::int32 ? 4 : 8;
  for (int64_t row = 0; row < product.m && !product.accumulate; ++row) {
    std::memset(static_cast<std::byte*>(product.out) + row * product.out_pitch * size, 0, product.n * size);
  }
  if (product.dtype == DType::float32) return float_product<float>(product);
  if (product.dtype == DType::float64) return float_product<double>(product);
  product.dtype == DType::int32 ? integer_product<int32_t>(product) : integer_product<int64_t>(product);
}

}  // namespace subgrad::detail::kernels
