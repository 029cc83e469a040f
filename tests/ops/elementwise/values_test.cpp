// The ops whose results are exact, and their dtypes.

#include <cmath>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

Verdict is_exact(Tensor (*op)(const Tensor&), Real (*exact)(Real), const Tensor& x) {
  return computes([&] { return op(x); }, tensor_of(reference::map(x, exact), x.shape(), x.dtype()));
}

TEST_CASE("abs, sign and the roundings are exact in every dtype") {
  Draw draw(1);
  Tensors inputs;
  for (const DType dtype : all_dtypes) {
    for (const Fill fill : all_fills) inputs.push_back(draw.strided({3, 23}, dtype, fill));
  }
  for (const DType dtype : float_dtypes) {
    const Reals edges{0.25, 0.5, 0.5 - ulp(0.25, dtype), 1.5, 2.5, 0x1p22 + 0.5, 0x1p23 + 1, 0x1p51 + 1.5, 0x1p52 + 1};
    inputs.push_back(tensor_of(edges, {std::ssize(edges)}, dtype));
    inputs.push_back(-inputs.back());
  }
  for (const Tensor& x : inputs) {
    CAPTURE(x);
    CHECK(is_exact(
        floor, [](Real v) { return std::floor(v); }, x));
    CHECK(is_exact(
        ceil, [](Real v) { return std::ceil(v); }, x));
    CHECK(is_exact(
        round, [](Real v) { return std::nearbyint(v); }, x));
    CHECK(is_exact(
        sign, [](Real v) { return std::isnan(v) ? v : Real(v > 0) - Real(v < 0); }, x));
    if (x.dtype() != DType::int64)
      CHECK(is_exact(
          abs, [](Real v) { return std::abs(v); }, x));
  }
  CHECK(computes(
      [] {
        return abs(tensor<int64_t>({INT64_MIN, -INT64_MAX, 5}));
      },
      tensor<int64_t>({INT64_MIN, INT64_MAX, 5})));
}

TEST_CASE("integer powers are exact and wrap") {
  const Tensor x = tensor<int64_t>({3, -3, 0, -1, 2});
  CHECK(computes(
      [&] {
        return pow(x, tensor<int64_t>({39, 39, 0, INT64_MAX, 64}));
      },
      tensor<int64_t>({4052555153018976267, -4052555153018976267, 1, -1, 0})));
  CHECK(same(pow(tensor<int8_t>({3, -2}), 5), tensor<int8_t>({-13, -32})));
  CHECK(same(pow(2, tensor({0, 10, 31})), tensor({1, 1024, INT32_MIN})));
  CHECK(same(square(tensor<uint8_t>({15, 17})), tensor<uint8_t>({225, 33})));
  CHECK(same(pow(tensor({4, 9}), 0.5), tensor({2.F, 3.F})));
  CHECK(throws<ValueError>([&] { pow(x, -2); }, {"pow", "negative exponent -2"}));
  CHECK(throws<ValueError>([&] { pow(tensor<int8_t>({1}), 256); }, {"256", "int8"}));
}

TEST_CASE("logaddexp neither overflows nor loses a small term") {
  const Tensor x = tensor({1000.0, -1000.0, 0.0, -inf, inf, inf, nan, 1.0});
  const Tensor y = tensor({1000.0, -1001.0, -50.0, -inf, inf, -inf, inf, nan});
  const Reals exact{1000 + std::log(2.L), std::log1p(std::exp(-1.L)) - 1000, std::exp(-50.L), -inf, inf, inf, nan, nan};
  CHECK(computes([&] { return logaddexp(x, y); }, within_ulps(exact, 4, x.shape(), x.dtype())));
}

TEST_CASE("clamp takes either bound, and keeps a NaN") {
  const Tensor x = tensor({-inf, -1.0, 0.5, 3.0, nan});
  CHECK(computes([&] { return clamp(x, 0, 1); }, tensor({0.0, 0.0, 0.5, 1.0, nan})));
  CHECK(same(clamp(x, {.min = -1}), tensor({-1.0, -1.0, 0.5, 3.0, nan})));
  CHECK(same(clamp(x, {.max = 0.25}), tensor({-inf, -1.0, 0.25, 0.25, nan})));
  CHECK(same(clamp(x, 2, 1), tensor({1.0, 1.0, 1.0, 1.0, nan})));
  CHECK(same(clamp(x, nan, 1), full_like(x, nan)));
}

TEST_CASE("clamp of integers is exact, and its bounds do not wrap") {
  const Tensor bytes = tensor<uint8_t>({0, 100, 255});
  CHECK(same(clamp(bytes, -5, 200), tensor<uint8_t>({0, 100, 200})));
  CHECK(same(clamp(bytes, 1, INT64_MAX), tensor<uint8_t>({1, 100, 255})));
  CHECK(same(clamp(bytes, {.min = 0.5}), tensor({0.5F, 100.F, 255.F})));
  CHECK(computes(
      [] {
        return clamp(tensor<int64_t>({INT64_MIN, INT64_MAX}), {.max = INT64_MAX - 1});
      },
      tensor<int64_t>({INT64_MIN, INT64_MAX - 1})));
  CHECK(throws<ValueError>([&] { clamp(bytes, {.min = 300}); }, {"clamp", "300", "uint8"}));
}

TEST_CASE("nan_to_num gives the limits of each dtype, or the numbers asked for") {
  for (const DType dtype : float_dtypes) {
    const Tensor x = tensor_of({nan, inf, -inf, -0.0, 2}, {5}, dtype);
    CHECK(computes([&] { return nan_to_num(x); }, tensor_of({0, highest(dtype), lowest(dtype), -0.0, 2}, {5}, dtype)));
    CHECK(same(nan_to_num(x, {.nan = inf, .posinf = 7, .neginf = -8}), tensor_of({inf, 7, -8, -0.0, 2}, {5}, dtype)));
  }
  CHECK(same(nan_to_num(tensor({1, 2})), tensor({1, 2})));
}

TEST_CASE("leaky_relu scales what is not above 0") {
  CHECK(computes(
      [] {
        return leaky_relu(tensor({-inf, -2.0, -0.0, 3.0, nan}), {.slope = 0.25});
      },
      tensor({-inf, -0.5, -0.0, 3.0, nan})));
  CHECK(same(leaky_relu(tensor({-1, 4})), tensor({-0.01F, 4.F})));
}

TEST_CASE("eye has ones on its diagonal") {
  CHECK(same(eye(2), tensor({{1.F, 0.F}, {0.F, 1.F}})));
  CHECK(same(eye(2, 3, DType::int32), tensor({{1, 0, 0}, {0, 1, 0}})));
  CHECK(same(eye(3, 2, DType::int32), tensor({{1, 0}, {0, 1}, {0, 0}})));
  CHECK(same(eye(0, 3), zeros({0, 3})));
  CHECK(throws<ShapeError>([] { eye(-1); }, {"eye", "-1"}));
}

TEST_CASE("linspace includes both ends exactly") {
  CHECK(same(linspace(1, -1, 5), tensor({1.F, 0.5F, 0.F, -0.5F, -1.F})));
  CHECK(linspace(0.1, 0.7, 38, DType::float64).to_vector<double>().back() == 0.7);
  CHECK(same(linspace(-1e308, 1e308, 3, DType::float64), tensor({-1e308, 0.0, 1e308})));
  CHECK(same(linspace(-2, 1, 3, DType::int32), tensor({-2, -1, 1})));
  CHECK(same(linspace(3, 4, 1), tensor({3.F})));
  CHECK(same(linspace(3, 4, 0), zeros({0})));
  CHECK(throws<ValueError>([] { linspace(0, 1, -1); }, {"linspace", "-1"}));
  CHECK(throws<ValueError>([] { linspace(0, inf, 3); }, {"inf"}));
  CHECK(throws<ValueError>([] { linspace(0, 300, 3, DType::uint8); }, {"300", "uint8"}));
}

}  // namespace
}  // namespace subgrad::test
