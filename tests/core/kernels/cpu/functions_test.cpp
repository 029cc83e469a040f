#include <cmath>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

/// Values of both signs in every binade, a sweep of the range in which exp is finite and not zero, and the specials.
Tensor whole_range(DType dtype) {
  Draw draw(6);
  Reals values{0.0, -0.0, 1, -1, inf, -inf, nan, lowest(dtype), highest(dtype)};
  const Real smallest = ulp(0, dtype);
  for (Real binade = smallest; binade < highest(dtype); binade *= 2) {
    values.insert(values.end(), {binade, -binade});
    for (int i = 0; i < 20; ++i) values.push_back((i % 4 == 0 ? -binade : binade) * (1 + draw.unit()));
  }
  const Real low = std::log(smallest) - 2;
  const Real high = std::log(highest(dtype));
  for (int i = 0; i < 60000; ++i) values.push_back(low + (high + 1 - low) * draw.unit());
  for (int i = -1000; i < 1000; ++i) {
    values.insert(values.end(), {1 + i * ulp(0.5, dtype), high + i * ulp(static_cast<double>(high), dtype)});
  }
  return tensor_of(values, {std::ssize(values)}, dtype);
}

Verdict within_4_ulps(Tensor (*op)(const Tensor&), Real (*exact)(Real), const Tensor& x) {
  const DType dtype = is_floating(x.dtype()) ? x.dtype() : DType::float32;
  // Half types round a float32 result, which leaves them far closer.
  const double ulps = item_size(dtype) == 2 ? 0.51 : 4;
  return computes([&] { return op(x); }, within_ulps(reference::map(x, exact), ulps, x.shape(), dtype));
}

Real exact_exp(Real x) { return std::exp(x); }
Real exact_log(Real x) { return std::log(x); }

TEST_CASE("exp and log are within 4 ULP over the whole range") {
  const Tensor x = whole_range(GENERATE(from_range(float_dtypes)));
  CHECK(within_4_ulps(exp, exact_exp, x));
  CHECK(within_4_ulps(log, exact_log, x));
}

TEST_CASE("exp and log take every dtype, length and layout") {
  Draw draw(7);
  for (const DType dtype : all_dtypes) {
    for (const int64_t n : edge_lengths(1024)) {
      const Tensor x = draw.strided({2, n}, dtype, draw.one_of(all_fills));
      CAPTURE(x);
      REQUIRE(within_4_ulps(exp, exact_exp, x));
      REQUIRE(within_4_ulps(log, exact_log, x));
    }
  }
}

TEST_CASE("softmax and log_softmax match the reference") {
  for_each_trial(float_dtypes, std::array{Fill::ties, Fill::noise, Fill::specials}, [](const Trial& t) {
    const bool logarithm = t.draw.coin();
    CAPTURE(t, logarithm);
    REQUIRE(computes([&] { return (logarithm ? log_softmax : softmax)(t.x, t.axes[0]); },
                     reference::softmax(t.x, t.axes[0], logarithm)));
  });
}

TEST_CASE("softmax does not overflow far from zero") {
  const float shift = GENERATE(-1e6F, 1e3F, 1e6F);
  const Tensor x = Draw(8).tensor({19, 37}, DType::float32, Fill::noise) * 10 + shift;
  for (const int64_t axis : {0, 1}) {
    CHECK(computes([&] { return softmax(x, axis); }, reference::softmax(x, axis, false)));
    CHECK(computes([&] { return log_softmax(x, axis); }, reference::softmax(x, axis, true)));
  }
}

TEST_CASE("log_softmax of a nearly certain class does not round to 0") {
  // -log(1 + 2 exp(-40)) is -2 exp(-40) to within its square.
  CHECK(computes(
      [] {
        return log_softmax(tensor({-40.0, 0.0, -40.0}))[1];
      },
      within_ulps({-2 * std::exp(-40.0L)}, 4, {}, DType::float64)));
}

TEST_CASE("the fused gradients of softmax agree with the composed rule in float64") {
  Draw draw(9);
  const auto op = GENERATE(&softmax, &log_softmax);
  for (const int64_t n : edge_lengths(1024)) {
    for (const int64_t axis : {0, 1}) {
      const Tensor x = draw.strided({n, 11}, DType::float32, Fill::noise);
      const Tensor g = draw.strided({n, 11}, DType::float32, Fill::noise);
      const auto f = [&](const Tensor& leaf) { return op(leaf, axis); };
      const Tensor exact = gradient_of(f, cast(x, DType::float64), cast(g, DType::float64), true);
      CAPTURE(n, axis);
      REQUIRE(has_gradient(f, x, g, about(cast(exact, DType::float32), 1e-5)));
    }
  }
}

}  // namespace
}  // namespace subgrad::test
