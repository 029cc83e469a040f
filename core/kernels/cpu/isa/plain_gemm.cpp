#define EIGEN_DONT_PARALLELIZE

#include <subgrad/core/kernels/cpu/linalg/gemm_loops.hpp>

#include <Eigen/Core>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class T, int Order>
using MatrixMap = Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Order>, 0, Eigen::OuterStride<>>;
template <class Vector>
using VectorMap = Eigen::Map<Vector, 0, Eigen::InnerStride<>>;

/// A matrix times a vector. It reads each element once, so there is nothing to gain by packing.
template <class T>
void vector_product(const Gemm& p) {
  using Vector = Eigen::Matrix<T, Eigen::Dynamic, 1>;
  const bool column = p.n == 1;  // a row on the left is the same product, transposed
  const Matrix& matrix = column ? p.a : p.b;
  const Matrix& vector = column ? p.b : p.a;
  const int64_t size = column ? p.m : p.n;
  const auto* const data = static_cast<const T*>(matrix.data);
  const VectorMap<const Vector> x(static_cast<const T*>(vector.data), p.k,
                                  Eigen::InnerStride<>(vector.transposed != column ? vector.pitch : 1));
  VectorMap<Vector> out(static_cast<T*>(p.out), size, Eigen::InnerStride<>(column ? p.out_pitch : 1));
  if (matrix.transposed != column) {
    out.noalias() += MatrixMap<T, Eigen::RowMajor>(data, size, p.k, Eigen::OuterStride<>(matrix.pitch)) * x;
  } else {
    out.noalias() += MatrixMap<T, Eigen::ColMajor>(data, size, p.k, Eigen::OuterStride<>(matrix.pitch)) * x;
  }
}

/// Integer products are rare, and not worth two more copies of the float kernels.
template <class T>
void integer_product(const Gemm& p) {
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
void add_plain_gemm<Isa::SUBGRAD_THIS_ISA>(const Gemm& product) {
  if (product.dtype == DType::float32) return vector_product<float>(product);
  if (product.dtype == DType::float64) return vector_product<double>(product);
  product.dtype == DType::int32 ? integer_product<int32_t>(product) : integer_product<int64_t>(product);
}

}  // namespace subgrad::detail::kernels::cpu
