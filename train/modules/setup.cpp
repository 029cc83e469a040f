#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/ops/arithmetic.hpp>
#include <subgrad/ops/random.hpp>
#include <subgrad/train/modules/setup.hpp>

#include <cmath>

namespace subgrad::detail {

Tensor uniform_parameter(const Shape& shape, double bound) { return variable(rand(shape) * (2 * bound) - bound); }

Tensor scaled_parameter(const Shape& shape, int64_t fan) {
  return uniform_parameter(shape, fan > 0 ? 1 / std::sqrt(static_cast<double>(fan)) : 0);
}

int64_t at_least(int64_t least, int64_t value, const char* layer, const char* setting) {
  if (value < least) fail<ValueError>(layer, ": ", setting, " must be at least ", least, ", not ", value);
  return value;
}

double probability(double value, const char* layer, const char* setting) {
  if (!(value >= 0 && value <= 1)) fail<ValueError>(layer, ": ", setting, " must be from 0 to 1, not ", value);
  return value;
}

}  // namespace subgrad::detail
