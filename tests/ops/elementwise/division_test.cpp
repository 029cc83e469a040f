#include "support/support.hpp"

namespace subgrad::test {

// The expected values are NumPy's, and the gradients PyTorch's.

TEST_CASE("integer division rounds down, and each rest has the sign of its own operand") {
  for (const DType dtype : {DType::int8, DType::int32, DType::int64}) {
    const auto of = [&](const Reals& values) { return tensor_of(values, {7}, dtype); };
    const Real low = lowest(dtype);
    const Tensor x = of({7, -7, 7, -7, -6, 5, low});
    const Tensor y = of({2, 2, -2, -2, 3, 0, -1});
    CHECK(same(floor_divide(x, y), of({3, -4, -4, 3, -2, 0, low})));
    CHECK(same(remainder(x, y), of({1, 1, -1, -1, 0, 0, 0})));
    CHECK(same(fmod(x, y), of({1, -1, 1, -1, 0, 0, 0})));
  }
  CHECK(throws<DTypeError>([] { remainder(tensor(true), tensor(true)); }, {"remainder", "bool"}));
}

TEST_CASE("floating division keeps the signs of zeros, and is exact where x / y rounds") {
  const Tensor x = tensor({1.0, -5.5, 4.0, -4.0, 3.0, -3.0, inf, -0.0});
  const Tensor y = tensor({0.1, 2.0, -2.0, 2.0, 0.0, inf, 2.0, 1.0});
  CHECK(same(floor_divide(x, y), tensor({9.0, -3.0, -2.0, -2.0, inf, -1.0, nan, -0.0})));
  CHECK(same(remainder(x, y), tensor({0.09999999999999995, 0.5, -0.0, 0.0, nan, inf, nan, 0.0})));
  CHECK(same(fmod(x, y), tensor({0.09999999999999995, -1.5, 0.0, -0.0, nan, -3.0, nan, -0.0})));
}

TEST_CASE("the gradient of a rest for its divisor is minus the quotient") {
  const Tensor x = tensor({5.5, -5.5, 5.5});
  const Tensor y = variable(tensor({2.0, 2.0, -2.0}));
  CHECK(same(grad(sum(remainder(x, y)), {y})[0], tensor({-2.0, 3.0, 3.0})));
  CHECK(same(grad(sum(fmod(x, y)), {y})[0], tensor({-2.0, 2.0, 2.0})));
}

TEST_CASE("fmod does not depend on a divisor that dwarfs x") {
  const Tensor x = tensor({-1.0, 1.0, -1e-300, 1e-300});
  const Tensor y = variable(tensor({inf, -inf, 1e300, -1e300}));
  CHECK(same(grad(sum(fmod(x, y)), {y})[0], about(zeros_like(x), 0)));
}

}  // namespace subgrad::test
