#include "ops/nn/checks.hpp"

namespace subgrad::test {
namespace {

const auto affine = [](const Tensors& x) { return linear(x[0], x[1], x[2]); };

TEST_CASE("linear matches plain loops") {
  Draw draw(1);
  for (int trial = 0; trial < 100; ++trial) {
    const int64_t rows = draw.between(0, 9);
    const int64_t in = draw.between(0, 20);
    const int64_t out = draw.between(0, 20);
    const DType dtype = either_float(draw);
    const Tensors inputs = noise(draw, {{2, rows, in}, {out, in}, {out}}, dtype);
    const Reals x = values_of(inputs[0]);
    const Reals weight = values_of(inputs[1]);
    const Reals bias = values_of(inputs[2]);
    Totals y({2, rows, out});
    for (int64_t at = 0; at < 2 * rows * out; ++at) {
      y.add(at, bias[at % out]);
      for (int64_t k = 0; k < in; ++k) y.add(at, x[at / out * in + k] * weight[at % out * in + k]);
    }
    REQUIRE(computes([&] { return affine(inputs); }, y.expected(dtype)));
  }
}

TEST_CASE("linear takes a vector, needs no bias, and promotes") {
  const Tensor weight = tensor({{1, 2}, {3, 4}, {5, 6}});
  CHECK(same(linear(tensor({10, 1}), weight), tensor({12, 34, 56})));
  CHECK(same(linear(tensor({10, 1}), weight, tensor({0.5, 0.25, 0.0})), tensor({12.5, 34.25, 56.0})));
}

TEST_CASE("linear has first and second derivatives") {
  Draw draw(2);
  CHECK(matches_differences(affine, noise(draw, {{2, 2, 3}, {2, 3}, {2}})));
  CHECK(matches_differences(affine, noise(draw, {{3}, {2, 3}, {2}})));
}

TEST_CASE("linear names the shapes that do not fit") {
  CHECK(throws<ShapeError>([] { linear(ones({2, 3}), ones({4, 5})); }, {"linear", "[2, 3]", "[4, 5]"}));
  CHECK(throws<ShapeError>([] { linear(ones({2, 3}), ones({3})); }, {"[outputs, inputs]"}));
  CHECK(throws<ShapeError>([] { linear(ones({2, 3}), ones({4, 3}), ones({3})); }, {"bias", "[4]"}));
}

}  // namespace
}  // namespace subgrad::test
