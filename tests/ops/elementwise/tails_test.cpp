// Slopes in the tails and at the ends of the range, against the C library's long double functions.

#include <cmath>

#include "ops/elementwise/pi.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

Real logistic(Real x) { return 1 / (1 + std::exp(-x)); }
Real density(Real x) { return std::exp(-x * x / 2) / std::sqrt(2 * pi); }

struct Tail {
  const char* name;
  Tensor (*op)(const Tensor&);
  Real (*slope)(Real);
  /// The slope is tiny, or else huge, at these points. At the last one it is outside the range of float32.
  Reals points;
};

const Tail tails[] = {
    {"exp, low", exp, [](Real x) { return std::exp(x); }, {-12, -18, -96, -150}},
    {"exp, high", exp, [](Real x) { return std::exp(x); }, {12, 88, 150}},
    {"expm1", expm1, [](Real x) { return std::exp(x); }, {-12, -18, -150}},
    {"tanh", tanh, [](Real x) { return std::pow(std::cosh(x), -2); }, {2.5, -3, 5, 9.5, 30, -70}},
    {"sigmoid", sigmoid, [](Real x) { return logistic(x) * logistic(-x); }, {3.75, 7, -18, 18, 60, -150}},
    {"softplus", softplus, logistic, {-7, -18, -150}},
    {"silu", silu, [](Real x) { return logistic(x) * (1 + x * logistic(-x)); }, {-7, -18, -150}},
    {"gelu",
     [](const Tensor& x) { return gelu(x); },
     [](Real x) { return std::erfc(-x / std::sqrt(2.0L)) / 2 + x * density(x); },
     {-4, -6, -17}},
    {"erf", erf, [](Real x) { return 2 / std::sqrt(pi) * std::exp(-x * x); }, {2.5, -4.25, 12}},
    {"atan", atan, [](Real x) { return 1 / (1 + x * x); }, {300, -20480, 0x1p100}},
    {"sinh", sinh, [](Real x) { return std::cosh(x); }, {12, -89, 150}},
    {"cosh", cosh, [](Real x) { return std::sinh(x); }, {12, 89, -150}},
    {"asinh", asinh, [](Real x) { return 1 / std::hypot(x, 1.0L); }, {300, -0x1p100}},
    {"acosh", acosh, [](Real x) { return 1 / std::sqrt(x * x - 1); }, {300, 0x1p100}},
    {"erfc", erfc, [](Real x) { return -2 / std::sqrt(pi) * std::exp(-x * x); }, {2.5, -12}},
    {"digamma", digamma, [](Real x) { return 1 / (x * x); }, {0x3p-40, 0x3p-100}},
    {"elu", [](const Tensor& x) { return elu(x); }, [](Real x) { return std::exp(x); }, {-12, -18, -150}},
    {"mish", mish, [](Real x) { return (1 + x) * std::exp(x); }, {-45, -150}},
    {"log_sigmoid", log_sigmoid, [](Real x) { return logistic(-x); }, {7, 18, 150}},
    {"softsign", softsign, [](Real x) { return std::pow(1 + std::abs(x), -2); }, {300, -0x1p100}},
    {"tanhshrink", tanhshrink, [](Real x) { return std::pow(std::tanh(x), 2); }, {0x3p-12, 0x3p-100}},
    {"atan2", [](const Tensor& x) { return atan2(1, x); }, [](Real x) { return -1 / (1 + x * x); }, {300, 0x1p100}},
    {"rsqrt", rsqrt, [](Real x) { return -std::pow(x, -1.5L) / 2; }, {0x3p-12, 0x3p-100}},
    {"reciprocal", reciprocal, [](Real x) { return -1 / (x * x); }, {0x3p-12, 0x3p-100}},
    {"a divisor", [](const Tensor& x) { return 3 / x; }, [](Real x) { return -3 / (x * x); }, {0x3p-12, 0x3p100}},
    {"a base",
     [](const Tensor& x) { return pow(x, -2.5); },
     [](Real x) { return -2.5L * std::pow(x, -3.5L); },
     {0x3p-6, 0x3p-60}},
    {"an exponent",
     [](const Tensor& x) { return pow(8, x); },
     [](Real x) { return std::pow(8, x) * std::log(8.0L); },
     {6, -9, -70}},
    {"logaddexp", [](const Tensor& x) { return logaddexp(x, 0); }, logistic, {-18, -150}},
    {"a binary loss",
     [](const Tensor& x) { return binary_cross_entropy_with_logits(x, ones_like(x), {Reduction::none}); },
     [](Real x) { return -logistic(-x); },
     {7, 18, 150}},
};

TEST_CASE("a gradient is accurate wherever it fits its dtype, though the slope alone does not") {
  const Tail& tail = tails[GENERATE(range(size_t{0}, std::size(tails)))];
  for (const DType dtype : float_dtypes) {
    for (const Real point : tail.points) {
      // The upstream gradient takes the product as close to 1 as it can.
      const Real reach = dtype == DType::float16 ? 14 : 126;
      const Real upstream = std::exp2(std::clamp(std::round(-std::log2(std::abs(tail.slope(point)))), -reach, reach));
      const Real exact = tail.slope(point) * upstream;
      if (std::abs(std::log2(std::abs(exact))) > reach || std::abs(std::log2(std::abs(point))) > reach + 1) continue;
      CAPTURE(tail.name, dtype, point, upstream);
      const double ulps = detail::compute_dtype(dtype) == dtype ? 160 : 1;
      CHECK(has_gradient(tail.op, tensor_of({point}, {1}, dtype), tensor_of({upstream}, {1}, dtype),
                         within_ulps({exact}, ulps, {1}, dtype)));
    }
  }
}

TEST_CASE("float64 has the same tails") {
  const auto wide = [](Real x) { return tensor_of({x}, {1}, DType::float64); };
  const auto close_to = [](Real x) { return within_ulps({x}, 16, {1}, DType::float64); };
  CHECK(has_gradient(&sigmoid, wide(50), wide(1), close_to(std::exp(-50.0L))));
  CHECK(has_gradient(&tanh, wide(500), wide(0x1p1000), close_to(0x4p1000L * std::exp(-1000.0L))));
  CHECK(has_gradient(&exp, wide(1000), wide(0x1p-1000), close_to(0x1p-1000L * std::exp(1000.0L))));
  CHECK(has_gradient(&reciprocal, wide(0x1p-700), wide(0x1p-1000), close_to(-0x1p400)));
}

TEST_CASE("forward derivatives and second ones keep the tails too") {
  const Real tiny = logistic(30) * logistic(-30);
  CHECK(same(jvp(sigmoid, tensor(30.F), tensor(1.F)).derivative, within_ulps({tiny}, 8, {}, DType::float32)));
  CHECK(same(hessian(sigmoid, tensor(30.F)), within_ulps({-tiny}, 8, {}, DType::float32)));
  CHECK(same(hessian(tanh, tensor(0x1p-30F)), within_ulps({-0x1p-29}, 8, {}, DType::float32)));
}

TEST_CASE("an op whose rule can do with its result lets its input be overwritten") {
  using Unary = Tensor (*)(const Tensor&);
  const Unary f =
      GENERATE(as<Unary>(), exp, tanh, sigmoid, rsqrt, reciprocal, [](const Tensor& x) { return x / (x + 2); });
  const DType dtype = GENERATE(DType::float16, DType::float32);
  const Tensor point = tensor_of({0.5, 1.25}, {2}, dtype);
  const Tensor x = variable(clone(point));
  const Tensor y = sum(f(x));
  assign(detach(x), 7);
  const Tensor expected = gradient_of(f, point, ones_like(point));
  for (const bool create_graph : {true, false})
    CHECK(same(detach(grad(y, {x}, {.create_graph = create_graph})[0]), about(expected, 8 * ulp(1, dtype))));
}

TEST_CASE("the gradient of a gate keeps a slope that only two large factors bring back into range") {
  for (const Real gate : {-150, 200}) {
    const Real expected = 0x1p200L * std::exp(-std::abs(gate));
    const auto gated = [](const Tensor& x) { return glu(concat({full({1}, 0x1p90), x})); };
    CHECK(has_gradient(gated, tensor_of({gate}, {1}, DType::float32), full({1}, 0x1p110),
                       within_ulps({expected}, 8, {1}, DType::float32)));
  }
}

TEST_CASE("the slope of a power keeps its sign where the exponent is too large to take 1 from") {
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Real least_even = 2 / detail::epsilon_of(dtype);
    for (const Real exponent : {least_even, least_even + 2, -least_even, 0x3p70L}) {
      for (const Shape& shape : {Shape{}, Shape{1}}) {
        CAPTURE(dtype, exponent, shape);
        const auto power = [&](const Tensor& x) { return pow(x, tensor_of({exponent}, shape, dtype)); };
        CHECK(has_gradient(power, tensor_of({-1, 1}, {2}, dtype), ones({2}, dtype),
                           tensor_of({-exponent, exponent}, {2}, dtype)));
      }
    }
  }
}

}  // namespace
}  // namespace subgrad::test
