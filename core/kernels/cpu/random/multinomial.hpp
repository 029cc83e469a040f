#pragma once

#include <subgrad/core/kernels/array.hpp>

namespace subgrad::detail::kernels::cpu {

// Both fill each row of the int64 `out` with indices into the same row of `weights`, which are finite, not negative,
// and positive often enough. `uniform` holds numbers from [0, 1). All are contiguous, and both inputs are float64.

/// `uniform` has the shape of `out`.
void draw_with_replacement(const Array& out, const Array& weights, const Array& uniform);
/// `uniform` has the shape of `weights`.
void draw_without_replacement(const Array& out, const Array& weights, const Array& uniform);

}  // namespace subgrad::detail::kernels::cpu
