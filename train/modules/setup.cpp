#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/placeholder.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/random/random.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/train/modules/setup.hpp>

#include <cmath>

namespace subgrad::detail {

Tensor drawn_parameter(const Shape& shape, FunctionRef<Tensor()> draw) {
  return variable(skips_init ? broadcast_to(filled({}, NAN, DType::float32), shape) : draw());
}

Tensor uniform_parameter(const Shape& shape, double bound) {
  return drawn_parameter(shape, [&] { return rand(shape) * (2 * bound) - bound; });
}

Tensor scaled_parameter(const Shape& shape, int64_t fan) {
  return uniform_parameter(shape, fan > 0 ? 1 / std::sqrt(static_cast<double>(fan)) : 0);
}

}  // namespace subgrad::detail
