#pragma once

// Eigen's decompositions of one finite matrix of `m` by `n`, neither of which is 0. Every array is row-major without
// gaps, and k is the smaller size. The signs of the factors are as the ops state them.

#include <cstdint>

namespace subgrad::detail::kernels::cpu {

/// `q` is m by k, and `r` is k by n.
void qr(const double* a, int64_t m, int64_t n, double* q, double* r);
/// For a symmetric `a`. False if the iteration does not converge.
bool eigh(const double* a, int64_t n, double* values, double* vectors);
/// `u` is m by k, and `vh` is k by n. False if the iteration does not converge.
bool svd(const double* a, int64_t m, int64_t n, double* u, double* s, double* vh);

}  // namespace subgrad::detail::kernels::cpu
