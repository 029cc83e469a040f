#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>

namespace subgrad::detail::kernels::cpu {

/// Writes the product along `axis` of `x`, which is not empty, to `out`, where that axis has size 1. Both may have any
/// dtype and strides. A float product overflows or underflows only if its result does.
void multiply_along(const Array& out, const Array& x, size_t axis);

/// The running products are int64, or float64 times 2 to the power of their `exponents`, so that they can be regrouped.
struct ProdLoops {
  /// Multiplies `rows` contiguous rows, `pitch` apart, into the products of their `cols` columns.
  void (*down_columns)(void* products, double* exponents, const void* x, int64_t rows, int64_t cols, int64_t pitch);
  /// Folds the exponents into the products.
  void (*finish)(void* products, const double* exponents, int64_t count);
};
/// For factors of float32, float64 or int64.
template <Isa>
ProdLoops prod_loops(DType factors);

}  // namespace subgrad::detail::kernels::cpu
