// All three work on one type of matrix, so that they share Eigen's products and reflections.

#include <subgrad/core/kernels/cpu/linalg/eigen_factors.hpp>

#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <Eigen/SVD>

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace subgrad::detail::kernels::cpu {
namespace {

using Eigen::MatrixXd;
using Rows = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// The sign of the first of the largest elements of a unit vector. Elements that only rounding tells apart are alike.
double leading_sign(const double* vector, int64_t size) {
  double largest = 0;
  for (int64_t i = 0; i < size; ++i) largest = std::max(largest, std::abs(vector[i]));
  for (int64_t i = 0; i < size; ++i) {
    if (std::abs(vector[i]) >= largest * (1 - 0x1p-20)) return std::copysign(1.0, vector[i]);
  }
  return 1;
}

/// Writes `count` numbers times `factor`, and +0 for either zero.
void store(double* out, int64_t out_step, const double* in, int64_t in_step, int64_t count, double factor) {
  for (int64_t i = 0; i < count; ++i) out[i * out_step] = in[i * in_step] * factor + 0.0;
}

constexpr int thin = Eigen::ComputeThinU | Eigen::ComputeThinV;
#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
auto divided_svd(const MatrixXd& a) { return Eigen::BDCSVD<MatrixXd, thin>(a); }
auto jacobi_svd(const MatrixXd& a) { return Eigen::JacobiSVD<MatrixXd, thin>(a); }
#else
auto divided_svd(const MatrixXd& a) { return Eigen::BDCSVD<MatrixXd>(a, thin); }
auto jacobi_svd(const MatrixXd& a) { return Eigen::JacobiSVD<MatrixXd>(a, thin); }
#endif

/// Whether the factors are orthonormal and give back `a`, as one vector of irregular numbers shows.
bool is_svd_of(const double* a, int64_t m, int64_t n, const double* u, const double* s, const double* vh) {
  using Vector = Eigen::VectorXd;
  const int64_t k = std::min(m, n);
  const Eigen::Map<const Rows> left(u, m, k);
  const Eigen::Map<const Rows> right(vh, k, n);
  Vector x(n);
  for (int64_t i = 0; i < n; ++i) x[i] = std::sin(static_cast<double>((i + 1) * (i + 1)));
  const Vector y = x.head(k);
  const Vector scaled = Eigen::Map<const Vector>(s, k).cwiseProduct(right * x);
  const double allowed = 64 * DBL_EPSILON * static_cast<double>(m + n);
  const auto is_within = [](const Vector& error, double bound) { return (error.array().abs() <= bound).all(); };
  return is_within(left * scaled - Eigen::Map<const Rows>(a, m, n) * x, allowed * s[0]) &&
         is_within(left.transpose() * (left * y) - y, allowed) &&
         is_within(right * (right.transpose() * y) - y, allowed);
}

}  // namespace

void qr(const double* a, int64_t m, int64_t n, double* q, double* r) {
  MatrixXd matrix = Eigen::Map<const Rows>(a, m, n);
  // The reflections square the elements, so each column is brought near 1 first.
  Eigen::VectorXd scales(n);
  for (int64_t col = 0; col < n; ++col) {
    const double largest = matrix.col(col).cwiseAbs().maxCoeff();
    scales[col] = largest > 0 ? std::ldexp(1.0, std::ilogb(largest)) : 1;
    matrix.col(col) /= scales[col];
  }
  const Eigen::HouseholderQR<MatrixXd> factors(matrix);
  const int64_t k = std::min(m, n);
  MatrixXd basis = MatrixXd::Identity(m, k);
  basis.applyOnTheLeft(factors.householderQ());
  const MatrixXd& upper = factors.matrixQR();
  for (int64_t i = 0; i < k; ++i) {
    const double sign = upper(i, i) < 0 ? -1 : 1;
    store(q + i, k, &basis(0, i), 1, m, sign);
    for (int64_t col = 0; col < n; ++col) r[i * n + col] = col < i ? 0 : sign * upper(i, col) * scales[col] + 0.0;
  }
}

bool eigh(const double* a, int64_t n, double* values, double* vectors) {
  const Eigen::SelfAdjointEigenSolver<MatrixXd> system(MatrixXd(Eigen::Map<const MatrixXd>(a, n, n)));
  if (system.info() != Eigen::Success) return false;
  std::copy_n(system.eigenvalues().data(), n, values);
  for (int64_t i = 0; i < n; ++i) {
    const double* const vector = &system.eigenvectors()(0, i);
    store(vectors + i, n, vector, 1, n, leading_sign(vector, n));
  }
  return true;
}

bool svd(const double* a, int64_t m, int64_t n, double* u, double* s, double* vh) {
  const MatrixXd matrix = Eigen::Map<const Rows>(a, m, n);
  const int64_t k = std::min(m, n);
  const auto take = [&](const auto& factors) {
    if (factors.info() != Eigen::Success) return false;
    std::copy_n(factors.singularValues().data(), k, s);
    for (int64_t i = 0; i < k; ++i) {
      const double* const left = &factors.matrixU()(0, i);
      const double sign = leading_sign(left, m);
      store(u + i, k, left, 1, m, sign);
      store(vh + i * n, 1, &factors.matrixV()(0, i), 1, n, sign);
    }
    return true;
  };
  // At repeated singular values, Eigen 3.4's divide and conquer can give wrong factors and report success. Jacobi's
  // method is far slower, but sure.
  return (take(divided_svd(matrix)) && is_svd_of(a, m, n, u, s, vh)) || take(jacobi_svd(matrix));
}

}  // namespace subgrad::detail::kernels::cpu
