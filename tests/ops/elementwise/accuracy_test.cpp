// The vector math against the C library's long double functions.

#include <subgrad/core/base/system/process.hpp>
#include <subgrad/core/base/words.hpp>

#include <cmath>

#include "ops/elementwise/pi.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

Real exact_sigmoid(Real x) { return 1 / (1 + std::exp(-x)); }
/// x times a `share` that vanishes faster than x grows.
Real weighted(Real x, Real share) { return share == 0 ? std::copysign(Real{0}, x) : x * share; }

// MinGW's own lose digits next to 1.
Real exact_acos(Real x) { return 2 * std::atan2(std::sqrt(1 - x), std::sqrt(1 + x)); }
Real exact_acosh(Real x) { return x < 2 ? std::log1p(x - 1 + std::sqrt(x - 1) * std::sqrt(x + 1)) : std::acosh(x); }

Real exact_gelu(Real x) {
  const Real a = -x / std::sqrt(2.0L);
  // Far out, even the rounding of `a` shows in float64. This is by how much a^2 misses x^2 / 2.
  const Real missed = x < -8 && x > -40 ? std::fma(x, x / 2, -a * a) - std::fma(a, a, -a * a) : 0;
  return weighted(x, std::erfc(a) / 2 * (1 - missed));
}

/// Near 0 the difference cancels even in a long double, so there it comes from Lambert's continued fraction.
Real exact_tanhshrink(Real x) {
  if (!(std::abs(x) < 1)) return x - std::tanh(x);
  Real rest = 0;
  for (int k = 41; k >= 3; k -= 2) rest = x * x / (k + rest);
  return x * (rest / (1 + rest));
}

Real exact_softplus(Real x) { return std::max(x, Real{0}) + std::log1p(std::exp(-std::abs(x))); }

/// By Newton's method, which approaches from below.
Real exact_erfinv(Real x) {
  const Real size = std::abs(x);
  if (!(size < 1)) return size == 1 ? x * inf : nan;
  Real y = 0;
  for (int step = 0; step < 50; ++step)
    y += (size < 0.5 ? size - std::erf(y) : std::erfc(y) - (1 - size)) * std::exp(y * y) * std::sqrt(pi) / 2;
  return std::copysign(y, x);
}

struct Unary {
  const char* name;
  Tensor (*op)(const Tensor&);
  Real (*exact)(Real);
  /// Beyond this size the function is plain: constant, linear, infinite or more of the same.
  double reach;
};

const Unary functions[] = {
    {"expm1", expm1, [](Real x) { return std::expm1(x); }, 712},
    {"log1p", log1p, [](Real x) { return std::log1p(x); }, 8},
    {"sin", sin, [](Real x) { return std::sin(x); }, 2e6},
    {"cos", cos, [](Real x) { return std::cos(x); }, 2e6},
    {"asin", asin, [](Real x) { return std::asin(x); }, 1.01},
    {"acos", acos, exact_acos, 1.01},
    {"atan", atan, [](Real x) { return std::atan(x); }, 20},
    {"tanh", tanh, [](Real x) { return std::tanh(x); }, 22},
    {"erf", erf, [](Real x) { return std::erf(x); }, 7},
    {"sqrt", sqrt, [](Real x) { return std::sqrt(x); }, 4},
    {"rsqrt", rsqrt, [](Real x) { return 1 / std::sqrt(x); }, 4},
    {"reciprocal", reciprocal, [](Real x) { return 1 / x; }, 4},
    {"sigmoid", sigmoid, exact_sigmoid, 760},
    {"silu", silu, [](Real x) { return weighted(x, exact_sigmoid(x)); }, 760},
    {"softplus", softplus, exact_softplus, 760},
    {"gelu", [](const Tensor& x) { return gelu(x); }, exact_gelu, 40},
    {"approximate gelu", [](const Tensor& x) { return gelu(x, {.approximate = true}); },
     [](Real x) { return weighted(x, exact_sigmoid(std::sqrt(8 / pi) * (x + 0.044715L * x * x * x))); }, 23},
    {"tan", tan, [](Real x) { return std::tan(x); }, 2e6},
    {"log2", log2, [](Real x) { return std::log2(x); }, 8},
    {"log10", log10, [](Real x) { return std::log10(x); }, 8},
    {"sinh", sinh, [](Real x) { return std::sinh(x); }, 720},
    {"cosh", cosh, [](Real x) { return std::cosh(x); }, 720},
    {"asinh", asinh, [](Real x) { return std::asinh(x); }, 20},
    {"acosh", acosh, exact_acosh, 20},
    {"atanh", atanh, [](Real x) { return std::atanh(x); }, 1.01},
    {"erfc", erfc, [](Real x) { return std::erfc(x); }, 28},
    {"erfinv", erfinv, exact_erfinv, 1.01},
    {"elu", [](const Tensor& x) { return elu(x); }, [](Real x) { return x > 0 ? x : std::expm1(x); }, 50},
    {"selu", selu, [](Real x) { return 1.0507009873554804934L * (x > 0 ? x : 1.6732632423543772848L * std::expm1(x)); },
     50},
    {"mish", mish, [](Real x) { return weighted(x, std::tanh(exact_softplus(x))); }, 760},
    {"softsign", softsign, [](Real x) { return std::isinf(x) ? std::copysign(1.0L, x) : x / (1 + std::abs(x)); }, 20},
    {"log_sigmoid", log_sigmoid, [](Real x) { return x == inf ? 0 : -exact_softplus(-x); }, 760},
    {"tanhshrink", tanhshrink, exact_tanhshrink, 22},
    {"hardsigmoid", hardsigmoid, [](Real x) { return std::clamp(x + 3, 0.0L, 6.0L) / 6; }, 4},
    {"hardswish", hardswish, [](Real x) { return weighted(x, std::clamp(x + 3, 0.0L, 6.0L) / 6); }, 4},
};

/// The specials, both signs in every binade, and sweeps out to `reach` and to fractions of it.
Tensor whole_range(DType dtype, double reach) {
  Draw draw(1);
  Reals values{0.0, -0.0, 1, -1, inf, -inf, nan, lowest(dtype), highest(dtype), std::log(highest(dtype))};
  for (Real binade = ulp(0, dtype); binade < highest(dtype); binade *= 2)
    values.insert(values.end(), {binade * (1 + draw.unit()), -binade * (1 + draw.unit())});
  for (const double size : {reach, reach / 6, 2.0}) {
    for (int i = 0; i < 3000; ++i) values.push_back(size * (2 * Real{draw.unit()} - 1) / 1.01L);
  }
  return tensor_of(values, {std::ssize(values)}, dtype);
}

Expected accurately(Reals values, const Shape& shape, DType dtype) {
  // Half types round a float32 result, which leaves them far closer.
  return within_ulps(std::move(values), item_size(dtype) == 2 ? 0.51 : 4, shape, dtype);
}

Verdict is_accurate(const Unary& f, const Tensor& x) {
  const DType dtype = is_floating(x.dtype()) ? x.dtype() : DType::float32;
  return computes([&] { return f.op(x); }, accurately(reference::map(x, f.exact), x.shape(), dtype));
}

Verdict is_accurate_power(const Tensor& x, const Tensor& y) {
  const Shape shape = (x + y).shape();
  Reals exact = values_of(x, shape);
  const Reals exponents = values_of(y, shape);
  for (size_t i = 0; i < exact.size(); ++i) exact[i] = std::pow(exact[i], exponents[i]);
  return computes([&] { return pow(x, y); }, accurately(std::move(exact), shape, x.dtype()));
}

/// MinGW's own functions are too coarse to judge these by.
bool lacks_reference(std::string_view name) {
  return detail::for_this_system(false, false, true) && detail::is_among(name, "sin cos tan");
}

TEST_CASE("each function is within 4 ULP over the whole range") {
  for (const Unary& f : functions) {
    if (lacks_reference(f.name)) continue;
    for (const DType dtype : float_dtypes) {
      CAPTURE(f.name, dtype);
      CHECK(is_accurate(f, whole_range(dtype, f.reach)));
    }
  }
}

TEST_CASE("each function takes every dtype, length and layout") {
  Draw draw(2);
  for (const Unary& f : functions) {
    if (lacks_reference(f.name)) continue;
    for (const int64_t n : edge_lengths(64)) {
      const Tensor x = draw.strided({2, n}, draw.one_of(all_dtypes), draw.one_of(all_fills));
      // A wide integer rounds on its way to float32, and that moves a sine.
      if (item_size(x.dtype()) >= 4 && is_integer(x.dtype())) continue;
      CAPTURE(f.name, x);
      REQUIRE(is_accurate(f, x));
    }
  }
}

const Unary& function(std::string_view name) { return *std::ranges::find(functions, name, &Unary::name); }

TEST_CASE("sin, cos and tan keep their digits next to their zeros") {
  if (lacks_reference("sin")) return;
  Reals angles;
  for (Real turns = 1; turns < 4e6; turns = std::ceil(turns * 1.002)) angles.push_back(turns * pi / 2);
  const Tensor x = tensor_of(angles, {std::ssize(angles)}, GENERATE(DType::float32, DType::float64));
  CHECK(is_accurate(functions[2], x));
  CHECK(is_accurate(functions[3], x));
  CHECK(is_accurate(function("tan"), x));
}

TEST_CASE("sin, cos and tan of huge angles are those of 500-digit arithmetic") {
  // The sixth is the double that lies closest to a multiple of pi / 2.
  const std::array<double, 4> rows[] = {
      {0x1.8000000000000p+17, 0x1.802a8d84a2dcap-1, 0x1.5277b469538a6p-1, 0x1.22906cc5a9fddp+0},
      {0x1.0000100000000p+20, 0x1.f20cc1ff62d21p-1, 0x1.dacfb27d45b34p-3, 0x1.0c878130c5486p+2},
      {-0x1.0f0cf064dd592p+73, 0x1.b453ab76bf397p-1, 0x1.0be2cef01c8f4p-1, 0x1.a0f79c1b6b257p+0},
      {0x1.0000000000000p+53, -0x1.b2a66c8f35586p-1, -0x1.0e9918bb35aacp-1, 0x1.9b33af5ae241fp+0},
      {0x1.0000000000001p+64, 0x1.3a16092befa68p-1, -0x1.9458057e5f704p-1, -0x1.8db61140098cbp-1},
      {0x1.6ac5b262ca1ffp+849, 0x1.0000000000000p+0, -0x1.14ae72e6ba22fp-61, -0x1.d9ba9a7975636p+60},
      {0x1.fffffffffffffp+1023, 0x1.452fc98b34e97p-8, -0x1.fffe62ecfab75p-1, -0x1.4530cfe729484p-8}};
  for (const std::array<double, 4>& row : rows) {
    const Tensor x = tensor(row[0]);
    CAPTURE(row[0]);
    CHECK(computes(
        [&] {
          return stack({sin(x), cos(x), tan(x)});
        },
        within_ulps({row[1], row[2], row[3]}, 2, {3}, DType::float64)));
  }
}

TEST_CASE("asin and acos keep their digits next to -1 and 1, in value and in slope") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  Reals sines;
  for (Real gap = ulp(0.5, dtype); gap < 1; gap *= 1.1L) sines.insert(sines.end(), {1 - gap, gap - 1});
  const Tensor x = tensor_of(sines, {std::ssize(sines)}, dtype);
  CHECK(is_accurate(functions[4], x));
  CHECK(is_accurate(functions[5], x));
  const Reals slopes = reference::map(x, [](Real v) { return 1 / std::sqrt(std::fma(-v, v, 1)); });
  CHECK(has_gradient(functions[4].op, x, ones_like(x), accurately(slopes, x.shape(), dtype)));
  CHECK(has_gradient(functions[5].op, x, -ones_like(x), accurately(slopes, x.shape(), dtype)));
}

TEST_CASE("erfinv, atanh and acosh keep their digits next to 1") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  Reals values;
  for (Real gap = ulp(0.5, dtype); gap < 1; gap *= 1.1L) values.insert(values.end(), {1 - gap, gap - 1, 1 + gap});
  for (const char* name : {"erfinv", "atanh", "acosh"}) {
    CAPTURE(name, dtype);
    CHECK(is_accurate(function(name), tensor_of(values, {std::ssize(values)}, dtype)));
  }
}

TEST_CASE("atan2 and hypot are within 4 ULP, and have the special values of C") {
  const DType dtype = GENERATE(from_range(float_dtypes));
  // The first few are the specials.
  const Tensor all = whole_range(dtype, 10);
  const Tensor x = concat({slice(all, 0, 0, 14), all(Slice{14, std::nullopt, 67})});
  const Tensor y = unsqueeze(x, 1);
  const Shape shape{x.numel(), x.numel()};
  const Reals xs = values_of(x, shape);
  Reals angles = values_of(y, shape);
  Reals radii = angles;
  for (size_t i = 0; i < xs.size(); ++i) {
    angles[i] = std::atan2(angles[i], xs[i]);
    radii[i] = std::hypot(radii[i], xs[i]);
  }
  CHECK(computes([&] { return atan2(y, x); }, accurately(angles, shape, dtype)));
  CHECK(computes([&] { return hypot(y, x); }, accurately(radii, shape, dtype)));
}

/// Within `ulps` at the size of each value, or of `least` if that is more.
Expected within_ulps_above(const Reals& values, double ulps, Real least, DType dtype) {
  std::vector<double> slack;
  for (const Real value : values) slack.push_back(ulps * ulp(std::max(std::abs(value), least), dtype));
  return {values, slack, {std::ssize(values)}, dtype};
}

TEST_CASE("lgamma is within 8 ULP above 0, and below 0 within 8 ULP of 8 or more") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const Tensor sizes = abs(whole_range(dtype, 30));
  const auto exact = [](Real x) { return std::lgamma(x); };
  CHECK(computes([&] { return lgamma(sizes); }, within_ulps(reference::map(sizes, exact), 8, sizes.shape(), dtype)));
  CHECK(computes([&] { return lgamma(-sizes); }, within_ulps_above(reference::map(-sizes, exact), 8, 8, dtype)));
}

/// The defining sum over the poles, up to where three terms of its asymptotic end are exact.
Real exact_polygamma(Real x, int n) {
  Real sum = 0;
  for (; x < 1000; x += 1) sum += std::pow(x, -n - 1);
  const Real first = n == 0 ? -std::log(x) : std::pow(x, -n) / n;
  const Real rest = 0.5L + (n + 1) / (12 * x) * (1 - (n + 2) * (n + 3) / (60 * x * x));
  return (n % 2 == 0 ? -1 : 1) * std::tgamma(n + 1.0L) * (sum + first + rest * std::pow(x, -n - 1));
}

TEST_CASE("above 0, polygamma of order n is within 8 + 2 n ULP, and digamma within 8 ULP of 2 or more") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const int n = GENERATE(0, 1, 2, 7);
  const Tensor x = abs(whole_range(dtype, 30)(Slice{10, std::nullopt, 23}));
  const Reals exact = reference::map(x, [&](Real v) { return exact_polygamma(v, n); });
  CAPTURE(dtype, n);
  CHECK(computes([&] { return polygamma(x, n); }, within_ulps_above(exact, 8 + 2 * n, n == 0 ? 2 : 0, dtype)));
}

TEST_CASE("below 0, the error of polygamma goes with the term of the nearest pole") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const int n = GENERATE(0, 1, 2);
  const Tensor x = linspace(-20.001, -0.0001, 301, dtype);
  const Reals exact = reference::map(x, [&](Real v) { return exact_polygamma(v, n); });
  std::vector<double> slack;
  for (const Real v : values_of(x))
    slack.push_back((8 + 2 * n) * ulp(std::tgamma(n + 1.0L) * std::pow(std::abs(v - std::round(v)), -n - 1), dtype));
  CAPTURE(dtype, n);
  CHECK(computes([&] { return polygamma(x, n); }, Expected(exact, slack, x.shape(), dtype)));
}

TEST_CASE("gelu is within 4 ULP where its roundings add up most") {
  const Tensor x = linspace(-0.0320702, -0.03207, 64);
  CHECK(computes([&] { return gelu(x); }, accurately(reference::map(x, &exact_gelu), x.shape(), x.dtype())));
}

TEST_CASE("pow is within 4 ULP from underflow to overflow") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  Draw draw(3);
  const Real range = 2 - std::log(Real{ulp(0, dtype)});
  Reals bases;
  Reals exponents;
  for (int i = 0; i < 12000; ++i) {
    const Real logarithm = (2 * draw.unit() - 1) * (i % 3 == 0 ? range : i % 3 == 1 ? 0.7 : 1e-4);
    bases.push_back(std::exp(logarithm));
    exponents.push_back((2 * draw.unit() - 1) * range / logarithm);
  }
  CHECK(is_accurate_power(tensor_of(bases, {12000}, dtype), tensor_of(exponents, {12000}, dtype)));
}

TEST_CASE("pow has the special values of C, also for one exponent") {
  const DType dtype = GENERATE(from_range(float_dtypes));
  Reals values{nan};
  for (const Real size :
       Reals{0, ulp(0, dtype), 0.25, 0.5, 1, 2, 2.5, 3, 255, 0x1p23 + 1, 0x1p52 + 1, highest(dtype), inf})
    values.insert(values.end(), {size, -size});
  const Tensor x = tensor_of(values, {std::ssize(values)}, dtype);
  CHECK(is_accurate_power(unsqueeze(x, 1), x));
  for (const Real exponent : values) {
    CAPTURE(exponent);
    CHECK(is_accurate_power(x, tensor_of({exponent}, {}, dtype)));
  }
}

TEST_CASE("the shortcuts of pow are within 4 ULP") {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const double exponent : {-2.0, -1.0, -0.5, 0.5, 2.0, 3.0}) {
      CAPTURE(dtype, exponent);
      CHECK(is_accurate_power(whole_range(dtype, 100), full({}, exponent, dtype)));
    }
  }
}

}  // namespace
}  // namespace subgrad::test
