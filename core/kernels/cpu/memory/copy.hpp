#pragma once

#include <subgrad/core/base/scalar.hpp>
#include <subgrad/core/kernels/array.hpp>

namespace subgrad::detail::kernels::cpu {

/// Writes `in` to `out`, broadcasting and converting it. Both may have any strides, but must not overlap.
void copy(const Array& out, const Array& in);

void fill(const Array& out, Scalar value);

}  // namespace subgrad::detail::kernels::cpu
