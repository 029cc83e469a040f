#pragma once

// Element-wise loops whose results are summed as they are made. Nothing here is recorded.

#include <subgrad/ops/elementwise/map.hpp>

namespace subgrad::detail {

/// `kernel` of the inputs, summed over the axes along which `result` would broadcast to them.
Tensor run_map_sum(const kernels::MapKernel& kernel, const Shape& result, DType dtype, InputList inputs);

/// What `fit_to(map(op, dtype, inputs), input)` gives, without the full-size tensor in between.
template <class Loop>
Tensor fitted_map(Loop op, DType dtype, InputList inputs, const Spec& input) {
  return run_map_sum(map_kernel(op, compute_dtype(dtype)), input.shape, input.dtype, inputs);
}

}  // namespace subgrad::detail
