#include <subgrad/autograd/grad.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/random/random.hpp>
#include <subgrad/train/modules/setup.hpp>

#include <cmath>

namespace subgrad::detail {

Tensor uniform_parameter(const Shape& shape, double bound) { return variable(rand(shape) * (2 * bound) - bound); }

Tensor scaled_parameter(const Shape& shape, int64_t fan) {
  return uniform_parameter(shape, fan > 0 ? 1 / std::sqrt(static_cast<double>(fan)) : 0);
}

}  // namespace subgrad::detail
