// The rules of the functions, the activations and the bitwise ops at their edges, and what they refuse.

#include <cmath>

#include "support/support.hpp"

namespace {

/// A program that had its own operator for masks before the library had one.
struct Own {};
[[maybe_unused]] Own operator&(const subgrad::Tensor& /*x*/, const subgrad::Tensor& /*y*/) { return {}; }
[[maybe_unused]] Own operator~(const subgrad::Tensor& /*x*/) { return {}; }

using namespace subgrad;
static_assert(std::is_same_v<decltype(Tensor() & Tensor()), Own> && std::is_same_v<decltype(~Tensor()), Own>);
static_assert(std::is_same_v<decltype(hypot(3, 4.0) + atan2(1, 2) + tan(1) + log2(8) + lgamma(0.5)), double>);
static_assert(std::is_same_v<decltype(std::ios::in | std::ios::out), std::ios::openmode>);

}  // namespace

namespace subgrad::test {
namespace {

Tensor reals(const Reals& values) { return tensor_of(values, {std::ssize(values)}, DType::float64); }

template <class F>
Tensor slopes(F f, const Reals& points) {
  const Tensor x = variable(reals(points));
  Tensor fused = grad(sum(f(x)), {x})[0];
  CHECK(same(detach(grad(sum(f(x)), {x}, {.create_graph = true})[0]), fused));
  return fused;
}

TEST_CASE("the logarithms are exact at the powers of their bases") {
  const Tensor powers = arange(-140, 128, 1, DType::float32);
  CHECK(same(log2(cast(pow(2, cast(powers, DType::float64)), DType::float32)), powers));
  CHECK(same(log10(tensor({1.F, 10.F, 100.F, 1e3F, 1e6F, 1e10F})), tensor({0.F, 1.F, 2.F, 3.F, 6.F, 10.F})));
  CHECK(same(log10(reals({1, 10, 100, 1e3, 1e15, 1e22})), reals({0, 1, 2, 3, 15, 22})));
}

TEST_CASE("the origin has gradient 0 in hypot and atan2") {
  CHECK(all(slopes([](const Tensor& x) { return hypot(x, x) + atan2(x, x); }, {0, -0.0}) == 0).item<bool>());
}

TEST_CASE("lerp is exact at both ends, and a number as its weight keeps a half type") {
  const Tensor start = tensor({1e20F, 0.1F}), end = tensor({0.3F, -1e20F});
  CHECK(same(lerp(start, end, 0), start));
  CHECK(same(lerp(start, end, 1), end));
  CHECK(same(lerp(zeros({}, DType::float16), full({}, 1024, DType::float16), 0x1p-30),
             full({}, 0x1p-20, DType::float16)));
  CHECK(same(lerp(tensor(1), tensor(4), 0.5), tensor(2.5F)));
}

TEST_CASE("the gamma functions have their poles") {
  const Tensor x = reals({0, -0.0, -1, -1e300, inf, nan});
  CHECK(same(lgamma(x), reals({inf, inf, inf, inf, inf, nan})));
  CHECK(same(digamma(x), reals({-inf, inf, nan, nan, inf, nan})));
  CHECK(same(polygamma(x, 1), reals({inf, inf, inf, inf, 0, nan})));
  CHECK(throws<ValueError>([&] { polygamma(x, -1); }, {"polygamma", "order", "-1"}));
  CHECK(throws<ValueError>([&] { polygamma(x, 101); }, {"100"}));
}

TEST_CASE("an infinite gradient passes through digamma and polygamma with the sign of the slope") {
  const Tensor x = variable(reals({0.3, 40, -1.25, -1.75}));
  const auto under_infinity = [&](int order) { return grad(sum(polygamma(x, order) * inf), {x})[0]; };
  CHECK(same(under_infinity(0), reals({inf, inf, inf, inf})));
  CHECK(same(under_infinity(1), reals({-inf, -inf, inf, -inf})));
}

TEST_CASE("lgamma has derivatives of any order") {
  const Tensor x = variable(reals({0.3, 2, -1.25}));
  Tensor y = lgamma(x);
  for (int order = 0; order < 5; ++order) {
    y = grad(sum(y), {x}, {.create_graph = true})[0];
    CHECK(same(detach(y), polygamma(detach(x), order)));
  }
}

TEST_CASE("where a flat piece ends the slope is 0, and at its other kinks an activation has PyTorch's") {
  CHECK(same(slopes(relu6, {0, 3, 6}), reals({0, 1, 0})));
  CHECK(same(slopes([](const Tensor& x) { return hardtanh(x); }, {-1, 0, 1}), reals({0, 1, 0})));
  CHECK(same(slopes(hardsigmoid, {-3, 0, 3}), reals({0, 1.0 / 6, 0})));
  CHECK(same(slopes(hardswish, {-inf, -3, 0, 3, inf}), reals({0, 0, 0.5, 1, 1})));
  CHECK(same(slopes([](const Tensor& x) { return softshrink(x); }, {-0.5, 0.5, 1}), reals({0, 0, 1})));
  CHECK(same(slopes([](const Tensor& x) { return hardshrink(x); }, {-0.5, 0.5, 1}), reals({0, 0, 1})));
  CHECK(same(slopes([](const Tensor& x) { return threshold(x, 1, 7); }, {1, 2}), reals({0, 1})));
  CHECK(same(slopes([](const Tensor& x) { return elu(x, {2}); }, {-inf, 0, 1e9, inf}), reals({0, 2, 1, 1})));
  CHECK(same(slopes([](const Tensor& x) { return prelu(x, tensor(0.25)); }, {0, 1}), reals({0.25, 1})));
  CHECK(all(slopes(mish, {-inf, inf}) == reals({0, 1})).item<bool>());
}

TEST_CASE("the piecewise activations keep a NaN, and round their limits as the elements were") {
  const Tensor x = reals({nan});
  for (const Tensor& y :
       {relu6(x), hardtanh(x), softshrink(x), hardshrink(x), threshold(x, 0, 1), prelu(x, tensor(0.))})
    CHECK(same(y, x));
  const Tensor on_limit = full({}, 0.3, DType::float16);
  CHECK(hardshrink(on_limit, {0.3}).item<float>() == 0);
  CHECK(threshold(on_limit, 0.3, 5).item<float>() == 5);
}

TEST_CASE("the activations refuse settings that mean nothing") {
  const Tensor x = ones({2, 3});
  CHECK(throws<ValueError>([&] { hardtanh(x, {2, 1}); }, {"hardtanh", "min", "2 and 1"}));
  CHECK(throws<ValueError>([&] { softshrink(x, {-1}); }, {"softshrink", "lambda"}));
  CHECK(throws<ValueError>([&] { celu(x, {0}); }, {"celu", "alpha"}));
  CHECK(throws<ShapeError>([&] { glu(x); }, {"glu", "[2, 3]", "halved"}));
  CHECK(throws<ShapeError>([&] { prelu(x, ones({2})); }, {"prelu", "[2, 3]", "[2]"}));
}

TEST_CASE("a shift by a negative count, or by the width or more, shifts every bit out") {
  for (const DType dtype : {DType::int8, DType::int16, DType::int32, DType::int64}) {
    const Real width = 8 * item_size(dtype);
    const auto integers = [&](const Reals& values) { return tensor_of(values, {std::ssize(values)}, dtype); };
    const Tensor counts = integers({-1, 0, 1, width - 1, width, 127});
    on_each_isa([&] {
      CHECK(same(bitwise_left_shift(integers({-5}), counts), integers({0, -5, -10, lowest(dtype), 0, 0})));
      CHECK(same(bitwise_right_shift(integers({-5}), counts), integers({-1, -5, -3, -1, -1, -1})));
      CHECK(same(bitwise_right_shift(integers({5}), counts), integers({0, 5, 2, 0, 0, 0})));
    });
  }
  CHECK(throws<ValueError>([] { bitwise_left_shift(ones({}, DType::uint8), 256); }, {"256", "uint8"}));
}

TEST_CASE("the bitwise operators take masks and integers, and refuse floats") {
  const Tensor x = tensor({-1, 2, 5});
  CHECK(same(((x > 0) & (x < 3)) | (x < 0), tensor({true, true, false})));
  CHECK(same(bitwise_not(x > 0), tensor({true, false, false})));
  CHECK(same(x ^ 3, tensor({-4, 1, 6})));
  CHECK(same(~Operand(full({}, 1, DType::uint8)), full({}, 254, DType::uint8)));
  CHECK(throws<DTypeError>([&] { x & 1.0; }, {"bitwise_and", "float32"}));
  CHECK(throws<DTypeError>([&] { bitwise_left_shift(x > 0, x > 0); }, {"bool"}));
}

}  // namespace
}  // namespace subgrad::test
