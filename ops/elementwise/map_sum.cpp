#include <subgrad/core/kernels/cpu/map_sum.hpp>
#include <subgrad/ops/elementwise/map_sum.hpp>

namespace subgrad::detail {

Tensor run_map_sum(const kernels::MapKernel& kernel, const Shape& result, DType dtype, InputList inputs) {
  const Shape shape = common_shape(inputs);
  if (shape == result) return run_map(kernel, dtype, inputs);
  if (numel(shape) == 0) return filled(result, 0, dtype);
  SmallVector<kernels::Array, kernels::max_map_inputs> arrays;
  for (const Tensor& input : inputs) arrays.push_back(array_of(input));
  Tensor sums = uninitialized(result, dtype);
  kernels::map_sum(kernel, array_of(sums), arrays, shape, broadcast_axes(result, shape));
  return sums;
}

}  // namespace subgrad::detail
