#include <cmath>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

bool matches(Real actual, Real expected, const Tolerance& tolerance = {}, DType dtype = DType::float64) {
  return compare(tensor_of({actual}, {}, dtype), tensor_of({expected}, {}, dtype), tolerance).matches();
}

TEST_CASE("the bound is atol plus rtol times the expected value") {
  const Tolerance tolerance{.rtol = 0.5, .atol = 1};
  CHECK(matches(7, 4, tolerance));
  CHECK(matches(-1, -4, tolerance));
  CHECK_FALSE(matches(7.01, 4, tolerance));
  CHECK_FALSE(matches(4, 1, tolerance));
}

TEST_CASE("each float dtype has its own default tolerance") {
  const auto [dtype, rtol, atol] = GENERATE(table<DType, double, double>({{DType::float64, 1e-9, 1e-11},
                                                                          {DType::float32, 1e-5, 1e-5},
                                                                          {DType::float16, 2e-3, 1e-3},
                                                                          {DType::bfloat16, 1.6e-2, 1e-2}}));
  CHECK(matches(0.9 * atol, 0, {}, dtype));
  CHECK_FALSE(matches(1.1 * atol, 0, {}, dtype));
  CHECK(matches(1024 * (1 + 0.9 * rtol), 1024, {}, dtype));
  CHECK_FALSE(matches(1024 * (1 + 1.4 * rtol), 1024, {}, dtype));
}

TEST_CASE("under every tolerance NaN matches NaN, and an infinity only itself") {
  for (const Tolerance& tolerance : {Tolerance{.rtol = 1e300}, Tolerance{.ulp = 1000}, Tolerance{.exact = true}}) {
    CHECK(matches(nan, nan, tolerance));
    CHECK(matches(-inf, -inf, tolerance));
    CHECK_FALSE(matches(nan, 1, tolerance));
    CHECK_FALSE(matches(1, nan, tolerance));
    CHECK_FALSE(matches(inf, -inf, tolerance));
    CHECK_FALSE(matches(highest(DType::float64), inf, tolerance));
  }
}

TEST_CASE("only an exact comparison tells the zeros apart") {
  CHECK(matches(-0.0, 0.0, {.rtol = 0, .atol = 0}));
  CHECK(matches(-0.0, 0.0, {.ulp = 0}));
  CHECK_FALSE(matches(-0.0, 0.0, {.exact = true}));
  CHECK_FALSE(matches(std::nextafter(1.0, 2.0), 1, {.exact = true}));
}

TEST_CASE("ulps are steps of the dtype, also across zero") {
  for (const DType dtype : float_dtypes) {
    CHECK(matches(1.5 + 2 * ulp(1.5, dtype), 1.5, {.ulp = 2}, dtype));
    CHECK_FALSE(matches(1.5 + 3 * ulp(1.5, dtype), 1.5, {.ulp = 2}, dtype));
    CHECK_FALSE(matches(-1, 1, {.ulp = 1000}, dtype));
  }
  CHECK(matches(-5e-324, 5e-324, {.ulp = 2}));
  CHECK_FALSE(matches(-5e-324, 5e-324, {.ulp = 1}));
}

TEST_CASE("integers must be equal whatever the tolerance") {
  const Real top = highest(DType::int64);
  CHECK_FALSE(matches(top - 1, top, {.rtol = 1, .atol = 9}, DType::int64));
  CHECK_FALSE(matches(lowest(DType::int64), top, {}, DType::int64));
  CHECK_FALSE(matches(0, 1, {.ulp = 4}, DType::boolean));
}

TEST_CASE("a comparison counts the differences and names the worst") {
  const Tensor actual = placed(tensor({{1.F, 2.5F, 3.F}, {9.F, 5.F, 7.F}}), Placement::permuted);
  const Comparison comparison = compare(actual, tensor({{1.F, 2.F, 3.F}, {4.F, 5.F, 6.F}}));
  CHECK(comparison.differing == 3);
  CHECK(comparison.worst == Ints{1, 0});
  CHECK(mentions(comparison.message, {"3 of 6 elements", "at [1, 0], is 9, expected 4"}));
}

TEST_CASE("a negative tolerance is refused") {
  CHECK(throws<ValueError>([] { matches(1, 1, {.atol = -1}); }, {"negative"}));
}

}  // namespace
}  // namespace subgrad::test
